module @jit_gathers attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4x5x6xf32>, %arg1: tensor<3x2xi32>) -> (tensor<3x2x5x6xf32> {jax.result_info = "result[0]"}, tensor<4x3x2xf32> {jax.result_info = "result[1]"}, tensor<4x5x3x2xf32> {jax.result_info = "result[2]"}, tensor<4x3x2x6xf32> {jax.result_info = "result[3]"}, tensor<4x2x6xf32> {jax.result_info = "result[4]"}, tensor<3x3x2xf32> {jax.result_info = "result[5]"}, tensor<3x2x3xf32> {jax.result_info = "result[6]"}, tensor<2x2x6xf32> {jax.result_info = "result[7]"}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi1>
    %c_0 = stablehlo.constant dense<4> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<3x2xi32>
    %4 = stablehlo.select %1, %3, %arg1 : tensor<3x2xi1>, tensor<3x2xi32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<3x2xi32>) -> tensor<3x2x1xi32>
    %6 = "stablehlo.gather"(%arg0, %5) <{dimension_numbers = #stablehlo.gather<offset_dims = [2, 3], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 5, 6>}> : (tensor<4x5x6xf32>, tensor<3x2x1xi32>) -> tensor<3x2x5x6xf32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %7 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %8 = stablehlo.compare LT, %arg1, %7, SIGNED : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi1>
    %c_2 = stablehlo.constant dense<5> : tensor<i32>
    %9 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %10 = stablehlo.add %arg1, %9 : tensor<3x2xi32>
    %11 = stablehlo.select %8, %10, %arg1 : tensor<3x2xi1>, tensor<3x2xi32>
    %c_3 = stablehlo.constant dense<0> : tensor<i32>
    %12 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %13 = stablehlo.compare LT, %arg1, %12, SIGNED : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi1>
    %c_4 = stablehlo.constant dense<6> : tensor<i32>
    %14 = stablehlo.broadcast_in_dim %c_4, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %15 = stablehlo.add %arg1, %14 : tensor<3x2xi32>
    %16 = stablehlo.select %13, %15, %arg1 : tensor<3x2xi1>, tensor<3x2xi32>
    %17 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<3x2xi32>) -> tensor<3x2x1xi32>
    %18 = stablehlo.broadcast_in_dim %16, dims = [0, 1] : (tensor<3x2xi32>) -> tensor<3x2x1xi32>
    %19 = stablehlo.concatenate %17, %18, dim = 2 : (tensor<3x2x1xi32>, tensor<3x2x1xi32>) -> tensor<3x2x2xi32>
    %20 = "stablehlo.gather"(%arg0, %19) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1, 2], start_index_map = [1, 2], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 4, 1, 1>}> : (tensor<4x5x6xf32>, tensor<3x2x2xi32>) -> tensor<4x3x2xf32>
    %21 = call @_take(%arg0, %arg1) : (tensor<4x5x6xf32>, tensor<3x2xi32>) -> tensor<4x5x3x2xf32>
    %22 = call @_take_0(%arg0, %arg1) : (tensor<4x5x6xf32>, tensor<3x2xi32>) -> tensor<4x3x2x6xf32>
    %23 = stablehlo.slice %arg1 [0:2, 0:2] : (tensor<3x2xi32>) -> tensor<2x2xi32>
    %24 = stablehlo.broadcast_in_dim %23, dims = [1, 2] : (tensor<2x2xi32>) -> tensor<4x2x2xi32>
    %25 = stablehlo.slice %24 [0:4, 0:2, 0:1] : (tensor<4x2x2xi32>) -> tensor<4x2x1xi32>
    %26 = call @take_along_axis(%arg0, %25) : (tensor<4x5x6xf32>, tensor<4x2x1xi32>) -> tensor<4x2x6xf32>
    %27 = "stablehlo.gather"(%arg0, %arg1) <{dimension_numbers = #stablehlo.gather<offset_dims = [0, 2], collapsed_slice_dims = [1], start_index_map = [2, 1], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 3, 1, 2>}> : (tensor<4x5x6xf32>, tensor<3x2xi32>) -> tensor<3x3x2xf32>
    %28 = stablehlo.slice %arg0 [0:3, 0:5, 0:6] : (tensor<4x5x6xf32>) -> tensor<3x5x6xf32>
    %29 = stablehlo.slice %arg1 [0:3, 0:1] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %30 = stablehlo.reshape %29 : (tensor<3x1xi32>) -> tensor<3xi32>
    %31 = stablehlo.slice %arg1 [0:3, 1:2] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %32 = stablehlo.reshape %31 : (tensor<3x1xi32>) -> tensor<3xi32>
    %c_5 = stablehlo.constant dense<0> : tensor<i32>
    %33 = stablehlo.broadcast_in_dim %c_5, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %34 = stablehlo.compare LT, %30, %33, SIGNED : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
    %c_6 = stablehlo.constant dense<5> : tensor<i32>
    %35 = stablehlo.broadcast_in_dim %c_6, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %36 = stablehlo.add %30, %35 : tensor<3xi32>
    %37 = stablehlo.select %34, %36, %30 : tensor<3xi1>, tensor<3xi32>
    %c_7 = stablehlo.constant dense<0> : tensor<i32>
    %38 = stablehlo.broadcast_in_dim %c_7, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %39 = stablehlo.compare LT, %32, %38, SIGNED : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
    %c_8 = stablehlo.constant dense<6> : tensor<i32>
    %40 = stablehlo.broadcast_in_dim %c_8, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %41 = stablehlo.add %32, %40 : tensor<3xi32>
    %42 = stablehlo.select %39, %41, %32 : tensor<3xi1>, tensor<3xi32>
    %43 = stablehlo.broadcast_in_dim %37, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %44 = stablehlo.broadcast_in_dim %42, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %45 = stablehlo.concatenate %43, %44, dim = 1 : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x2xi32>
    %46 = "stablehlo.gather"(%28, %45) <{dimension_numbers = #stablehlo.gather<offset_dims = [1, 2], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1, 2], index_vector_dim = 1>, indices_are_sorted = true, slice_sizes = array<i64: 1, 2, 3>}> : (tensor<3x5x6xf32>, tensor<3x2xi32>) -> tensor<3x2x3xf32>
    %47 = stablehlo.slice %arg1 [0:1, 0:1] : (tensor<3x2xi32>) -> tensor<1x1xi32>
    %48 = stablehlo.reshape %47 : (tensor<1x1xi32>) -> tensor<i32>
    %49 = stablehlo.slice %arg1 [1:2, 1:2] : (tensor<3x2xi32>) -> tensor<1x1xi32>
    %50 = stablehlo.reshape %49 : (tensor<1x1xi32>) -> tensor<i32>
    %c_9 = stablehlo.constant dense<0> : tensor<i32>
    %51 = stablehlo.compare LT, %48, %c_9, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_10 = stablehlo.constant dense<4> : tensor<i32>
    %52 = stablehlo.add %48, %c_10 : tensor<i32>
    %53 = stablehlo.select %51, %52, %48 : tensor<i1>, tensor<i32>
    %c_11 = stablehlo.constant dense<0> : tensor<i32>
    %54 = stablehlo.compare LT, %50, %c_11, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_12 = stablehlo.constant dense<6> : tensor<i32>
    %55 = stablehlo.add %50, %c_12 : tensor<i32>
    %56 = stablehlo.select %54, %55, %50 : tensor<i1>, tensor<i32>
    %c_13 = stablehlo.constant dense<1> : tensor<i32>
    %57 = stablehlo.dynamic_slice %arg0, %53, %c_13, %56, sizes = [2, 2, 6] : (tensor<4x5x6xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x2x6xf32>
    return %6, %20, %21, %22, %26, %27, %46, %57 : tensor<3x2x5x6xf32>, tensor<4x3x2xf32>, tensor<4x5x3x2xf32>, tensor<4x3x2x6xf32>, tensor<4x2x6xf32>, tensor<3x3x2xf32>, tensor<3x2x3xf32>, tensor<2x2x6xf32>
  }
  func.func private @_take(%arg0: tensor<4x5x6xf32>, %arg1: tensor<3x2xi32>) -> tensor<4x5x3x2xf32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi1>
    %c_0 = stablehlo.constant dense<6> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<3x2xi32>
    %4 = call @_where(%1, %3, %arg1) : (tensor<3x2xi1>, tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<3x2xi32>) -> tensor<3x2x1xi32>
    %c_1 = stablehlo.constant dense<5> : tensor<1xi32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %6 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<3x2x1xi32>
    %7 = stablehlo.compare GE, %5, %6, SIGNED : (tensor<3x2x1xi32>, tensor<3x2x1xi32>) -> tensor<3x2x1xi1>
    %8 = stablehlo.broadcast_in_dim %c_1, dims = [2] : (tensor<1xi32>) -> tensor<1x1x1xi32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0, 1, 2] : (tensor<1x1x1xi32>) -> tensor<3x2x1xi32>
    %10 = stablehlo.compare LE, %5, %9, SIGNED : (tensor<3x2x1xi32>, tensor<3x2x1xi32>) -> tensor<3x2x1xi1>
    %11 = stablehlo.and %7, %10 : tensor<3x2x1xi1>
    %c_3 = stablehlo.constant dense<true> : tensor<i1>
    %12 = stablehlo.reduce(%11 init: %c_3) applies stablehlo.and across dimensions = [2] : (tensor<3x2x1xi1>, tensor<i1>) -> tensor<3x2xi1>
    %13 = "stablehlo.gather"(%arg0, %5) <{dimension_numbers = #stablehlo.gather<offset_dims = [0, 1], collapsed_slice_dims = [2], start_index_map = [2], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 4, 5, 1>}> : (tensor<4x5x6xf32>, tensor<3x2x1xi32>) -> tensor<4x5x3x2xf32>
    %14 = stablehlo.broadcast_in_dim %12, dims = [2, 3] : (tensor<3x2xi1>) -> tensor<4x5x3x2xi1>
    %cst = stablehlo.constant dense<0x7FC00000> : tensor<f32>
    %15 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x5x3x2xf32>
    %16 = stablehlo.select %14, %13, %15 : tensor<4x5x3x2xi1>, tensor<4x5x3x2xf32>
    return %16 : tensor<4x5x3x2xf32>
  }
  func.func private @_where(%arg0: tensor<3x2xi1>, %arg1: tensor<3x2xi32>, %arg2: tensor<3x2xi32>) -> tensor<3x2xi32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<3x2xi1>, tensor<3x2xi32>
    return %0 : tensor<3x2xi32>
  }
  func.func private @_take_0(%arg0: tensor<4x5x6xf32>, %arg1: tensor<3x2xi32>) -> tensor<4x3x2x6xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [0, 1] : (tensor<3x2xi32>) -> tensor<3x2x1xi32>
    %1 = "stablehlo.gather"(%arg0, %0) <{dimension_numbers = #stablehlo.gather<offset_dims = [0, 3], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 4, 1, 6>}> : (tensor<4x5x6xf32>, tensor<3x2x1xi32>) -> tensor<4x3x2x6xf32>
    return %1 : tensor<4x3x2x6xf32>
  }
  func.func private @take_along_axis(%arg0: tensor<4x5x6xf32>, %arg1: tensor<4x2x1xi32>) -> tensor<4x2x6xf32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4x2x1xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<4x2x1xi32>, tensor<4x2x1xi32>) -> tensor<4x2x1xi1>
    %c_0 = stablehlo.constant dense<5> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<4x2x1xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<4x2x1xi32>
    %4 = stablehlo.select %1, %3, %arg1 : tensor<4x2x1xi1>, tensor<4x2x1xi32>
    %c_1 = stablehlo.constant dense<4> : tensor<1xi32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<4x2x1xi32>
    %6 = stablehlo.compare GE, %4, %5, SIGNED : (tensor<4x2x1xi32>, tensor<4x2x1xi32>) -> tensor<4x2x1xi1>
    %7 = stablehlo.broadcast_in_dim %c_1, dims = [2] : (tensor<1xi32>) -> tensor<1x1x1xi32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2] : (tensor<1x1x1xi32>) -> tensor<4x2x1xi32>
    %9 = stablehlo.compare LE, %4, %8, SIGNED : (tensor<4x2x1xi32>, tensor<4x2x1xi32>) -> tensor<4x2x1xi1>
    %10 = stablehlo.and %6, %9 : tensor<4x2x1xi1>
    %c_3 = stablehlo.constant dense<true> : tensor<i1>
    %11 = stablehlo.reduce(%10 init: %c_3) applies stablehlo.and across dimensions = [2] : (tensor<4x2x1xi1>, tensor<i1>) -> tensor<4x2xi1>
    %12 = "stablehlo.gather"(%arg0, %4) <{dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 1, 6>}> : (tensor<4x5x6xf32>, tensor<4x2x1xi32>) -> tensor<4x2x6xf32>
    %13 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<4x2xi1>) -> tensor<4x2x6xi1>
    %cst = stablehlo.constant dense<0x7FC00000> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x2x6xf32>
    %15 = stablehlo.select %13, %12, %14 : tensor<4x2x6xi1>, tensor<4x2x6xf32>
    return %15 : tensor<4x2x6xf32>
  }
}
