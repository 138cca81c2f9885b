module @jit_scatters attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4x5x6xf32>, %arg1: tensor<3x2xi32>, %arg2: tensor<3x3x2xf32>) -> (tensor<4x5x6xf32> {jax.result_info = "result[0]"}, tensor<4x5x6xf32> {jax.result_info = "result[1]"}, tensor<4x5x6xf32> {jax.result_info = "result[2]"}, tensor<4x5x6xf32> {jax.result_info = "result[3]"}, tensor<4x5x6xf32> {jax.result_info = "result[4]"}, tensor<4x5x6xf32> {jax.result_info = "result[5]"}, tensor<3x5x6xf32> {jax.result_info = "result[6]"}, tensor<4x5x6xf32> {jax.result_info = "result[7]"}, tensor<4x3x2xf32> {jax.result_info = "result[8]"}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi1>
    %c_0 = stablehlo.constant dense<4> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<3x2xi32>
    %4 = stablehlo.select %1, %3, %arg1 : tensor<3x2xi1>, tensor<3x2xi32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<3x2xi32>) -> tensor<3x2x1xi32>
    %cst = stablehlo.constant dense<1.500000e+00> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3x2x5x6xf32>
    %7 = "stablehlo.scatter"(%arg0, %5, %6) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2, 3], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 2>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %113 = stablehlo.add %arg3, %arg4 : tensor<f32>
      stablehlo.return %113 : tensor<f32>
    }) : (tensor<4x5x6xf32>, tensor<3x2x1xi32>, tensor<3x2x5x6xf32>) -> tensor<4x5x6xf32>
    %8 = stablehlo.slice %arg1 [0:3, 0:1] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %9 = stablehlo.reshape %8 : (tensor<3x1xi32>) -> tensor<3xi32>
    %10 = stablehlo.slice %arg2 [0:1, 0:1, 0:1] : (tensor<3x3x2xf32>) -> tensor<1x1x1xf32>
    %11 = stablehlo.reshape %10 : (tensor<1x1x1xf32>) -> tensor<f32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %12 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %13 = stablehlo.compare LT, %9, %12, SIGNED : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
    %c_2 = stablehlo.constant dense<5> : tensor<i32>
    %14 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %15 = stablehlo.add %9, %14 : tensor<3xi32>
    %16 = stablehlo.select %13, %15, %9 : tensor<3xi1>, tensor<3xi32>
    %17 = stablehlo.broadcast_in_dim %16, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %18 = stablehlo.broadcast_in_dim %11, dims = [] : (tensor<f32>) -> tensor<4x3x6xf32>
    %19 = "stablehlo.scatter"(%arg0, %17, %18) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 2], inserted_window_dims = [1], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %113 = stablehlo.maximum %arg3, %arg4 : tensor<f32>
      stablehlo.return %113 : tensor<f32>
    }) : (tensor<4x5x6xf32>, tensor<3x1xi32>, tensor<4x3x6xf32>) -> tensor<4x5x6xf32>
    %20 = stablehlo.slice %arg1 [0:3, 0:1] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %21 = stablehlo.reshape %20 : (tensor<3x1xi32>) -> tensor<3xi32>
    %22 = stablehlo.slice %arg1 [0:3, 1:2] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %23 = stablehlo.reshape %22 : (tensor<3x1xi32>) -> tensor<3xi32>
    %c_3 = stablehlo.constant dense<0> : tensor<i32>
    %24 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %25 = stablehlo.compare LT, %21, %24, SIGNED : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
    %c_4 = stablehlo.constant dense<4> : tensor<i32>
    %26 = stablehlo.broadcast_in_dim %c_4, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %27 = stablehlo.add %21, %26 : tensor<3xi32>
    %28 = stablehlo.select %25, %27, %21 : tensor<3xi1>, tensor<3xi32>
    %c_5 = stablehlo.constant dense<0> : tensor<i32>
    %29 = stablehlo.broadcast_in_dim %c_5, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %30 = stablehlo.compare LT, %23, %29, SIGNED : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
    %c_6 = stablehlo.constant dense<6> : tensor<i32>
    %31 = stablehlo.broadcast_in_dim %c_6, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %32 = stablehlo.add %23, %31 : tensor<3xi32>
    %33 = stablehlo.select %30, %32, %23 : tensor<3xi1>, tensor<3xi32>
    %34 = stablehlo.broadcast_in_dim %28, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %35 = stablehlo.broadcast_in_dim %33, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %36 = stablehlo.concatenate %34, %35, dim = 1 : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x2xi32>
    %cst_7 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %37 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<3x5xf32>
    %c_8 = stablehlo.constant dense<[3, 5]> : tensor<2xi32>
    %c_9 = stablehlo.constant dense<2147483647> : tensor<i32>
    %38 = stablehlo.broadcast_in_dim %c_9, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %39 = stablehlo.minimum %c_8, %38 : tensor<2xi32>
    %40 = stablehlo.broadcast_in_dim %39, dims = [1] : (tensor<2xi32>) -> tensor<3x2xi32>
    %c_10 = stablehlo.constant dense<0> : tensor<i32>
    %41 = stablehlo.broadcast_in_dim %c_10, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %42 = stablehlo.clamp %41, %36, %40 : tensor<3x2xi32>
    %43 = "stablehlo.scatter"(%arg0, %42, %37) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0, 2], scatter_dims_to_operand_dims = [0, 2], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %113 = stablehlo.multiply %arg3, %arg4 : tensor<f32>
      stablehlo.return %113 : tensor<f32>
    }) : (tensor<4x5x6xf32>, tensor<3x2xi32>, tensor<3x5xf32>) -> tensor<4x5x6xf32>
    %44 = stablehlo.iota dim = 0 : tensor<3xi32>
    %c_11 = stablehlo.constant dense<2> : tensor<i32>
    %45 = stablehlo.broadcast_in_dim %c_11, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %46 = stablehlo.multiply %45, %44 : tensor<3xi32>
    %c_12 = stablehlo.constant dense<0> : tensor<i32>
    %47 = stablehlo.broadcast_in_dim %c_12, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %48 = stablehlo.add %47, %46 : tensor<3xi32>
    %c_13 = stablehlo.constant dense<1> : tensor<i32>
    %49 = stablehlo.broadcast_in_dim %c_13, dims = [] : (tensor<i32>) -> tensor<3x1xi32>
    %50 = stablehlo.broadcast_in_dim %48, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %51 = stablehlo.concatenate %49, %50, dim = 1 : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x2xi32>
    %cst_14 = stablehlo.constant dense<7.000000e+00> : tensor<f32>
    %52 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<2x3x6xf32>
    %53 = "stablehlo.scatter"(%arg0, %51, %52) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 2], inserted_window_dims = [1], scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>, unique_indices = true}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      stablehlo.return %arg4 : tensor<f32>
    }) : (tensor<4x5x6xf32>, tensor<3x2xi32>, tensor<2x3x6xf32>) -> tensor<4x5x6xf32>
    %54 = stablehlo.slice %arg1 [0:3, 0:1] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %55 = stablehlo.reshape %54 : (tensor<3x1xi32>) -> tensor<3xi32>
    %56 = stablehlo.slice %arg2 [0:1, 0:1, 0:1] : (tensor<3x3x2xf32>) -> tensor<1x1x1xf32>
    %57 = stablehlo.reshape %56 : (tensor<1x1x1xf32>) -> tensor<f32>
    %c_15 = stablehlo.constant dense<0> : tensor<i32>
    %58 = stablehlo.broadcast_in_dim %c_15, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %59 = stablehlo.compare LT, %55, %58, SIGNED : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
    %c_16 = stablehlo.constant dense<4> : tensor<i32>
    %60 = stablehlo.broadcast_in_dim %c_16, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %61 = stablehlo.add %55, %60 : tensor<3xi32>
    %62 = stablehlo.select %59, %61, %55 : tensor<3xi1>, tensor<3xi32>
    %63 = stablehlo.broadcast_in_dim %62, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %64 = stablehlo.broadcast_in_dim %57, dims = [] : (tensor<f32>) -> tensor<3x5x6xf32>
    %65 = "stablehlo.scatter"(%arg0, %63, %64) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1, 2], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %113 = stablehlo.subtract %arg3, %arg4 : tensor<f32>
      stablehlo.return %113 : tensor<f32>
    }) : (tensor<4x5x6xf32>, tensor<3x1xi32>, tensor<3x5x6xf32>) -> tensor<4x5x6xf32>
    %c_17 = stablehlo.constant dense<4> : tensor<i32>
    %66 = call @remainder(%arg1, %c_17) : (tensor<3x2xi32>, tensor<i32>) -> tensor<3x2xi32>
    %67 = "stablehlo.scatter"(%arg0, %66, %arg2) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 2], inserted_window_dims = [1], scatter_dims_to_operand_dims = [2, 1], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %113 = stablehlo.add %arg3, %arg4 : tensor<f32>
      stablehlo.return %113 : tensor<f32>
    }) : (tensor<4x5x6xf32>, tensor<3x2xi32>, tensor<3x3x2xf32>) -> tensor<4x5x6xf32>
    %68 = stablehlo.slice %arg0 [0:3, 0:5, 0:6] : (tensor<4x5x6xf32>) -> tensor<3x5x6xf32>
    %69 = stablehlo.slice %arg1 [0:3, 0:1] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %70 = stablehlo.reshape %69 : (tensor<3x1xi32>) -> tensor<3xi32>
    %71 = stablehlo.slice %arg1 [0:3, 1:2] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %72 = stablehlo.reshape %71 : (tensor<3x1xi32>) -> tensor<3xi32>
    %c_18 = stablehlo.constant dense<0> : tensor<i32>
    %73 = stablehlo.broadcast_in_dim %c_18, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %74 = stablehlo.compare LT, %70, %73, SIGNED : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
    %c_19 = stablehlo.constant dense<5> : tensor<i32>
    %75 = stablehlo.broadcast_in_dim %c_19, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %76 = stablehlo.add %70, %75 : tensor<3xi32>
    %77 = stablehlo.select %74, %76, %70 : tensor<3xi1>, tensor<3xi32>
    %c_20 = stablehlo.constant dense<0> : tensor<i32>
    %78 = stablehlo.broadcast_in_dim %c_20, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %79 = stablehlo.compare LT, %72, %78, SIGNED : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
    %c_21 = stablehlo.constant dense<6> : tensor<i32>
    %80 = stablehlo.broadcast_in_dim %c_21, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %81 = stablehlo.add %72, %80 : tensor<3xi32>
    %82 = stablehlo.select %79, %81, %72 : tensor<3xi1>, tensor<3xi32>
    %83 = stablehlo.broadcast_in_dim %77, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %84 = stablehlo.broadcast_in_dim %82, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %85 = stablehlo.concatenate %83, %84, dim = 1 : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x2xi32>
    %c_22 = stablehlo.constant dense<[2, 4]> : tensor<2xi32>
    %c_23 = stablehlo.constant dense<2147483647> : tensor<i32>
    %86 = stablehlo.broadcast_in_dim %c_23, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %87 = stablehlo.minimum %c_22, %86 : tensor<2xi32>
    %88 = stablehlo.broadcast_in_dim %87, dims = [1] : (tensor<2xi32>) -> tensor<3x2xi32>
    %c_24 = stablehlo.constant dense<0> : tensor<i32>
    %89 = stablehlo.broadcast_in_dim %c_24, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %90 = stablehlo.clamp %89, %85, %88 : tensor<3x2xi32>
    %91 = "stablehlo.scatter"(%68, %90, %arg2) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1, 2], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1, 2], index_vector_dim = 1>, unique_indices = true}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      stablehlo.return %arg4 : tensor<f32>
    }) : (tensor<3x5x6xf32>, tensor<3x2xi32>, tensor<3x3x2xf32>) -> tensor<3x5x6xf32>
    %92 = stablehlo.slice %arg1 [0:1, 0:1] : (tensor<3x2xi32>) -> tensor<1x1xi32>
    %93 = stablehlo.reshape %92 : (tensor<1x1xi32>) -> tensor<i32>
    %94 = stablehlo.slice %arg1 [0:1, 1:2] : (tensor<3x2xi32>) -> tensor<1x1xi32>
    %95 = stablehlo.reshape %94 : (tensor<1x1xi32>) -> tensor<i32>
    %96 = stablehlo.slice %arg1 [1:2, 1:2] : (tensor<3x2xi32>) -> tensor<1x1xi32>
    %97 = stablehlo.reshape %96 : (tensor<1x1xi32>) -> tensor<i32>
    %c_25 = stablehlo.constant dense<0> : tensor<i32>
    %98 = stablehlo.compare LT, %93, %c_25, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_26 = stablehlo.constant dense<4> : tensor<i32>
    %99 = stablehlo.add %93, %c_26 : tensor<i32>
    %100 = stablehlo.select %98, %99, %93 : tensor<i1>, tensor<i32>
    %c_27 = stablehlo.constant dense<0> : tensor<i32>
    %101 = stablehlo.compare LT, %95, %c_27, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_28 = stablehlo.constant dense<5> : tensor<i32>
    %102 = stablehlo.add %95, %c_28 : tensor<i32>
    %103 = stablehlo.select %101, %102, %95 : tensor<i1>, tensor<i32>
    %c_29 = stablehlo.constant dense<0> : tensor<i32>
    %104 = stablehlo.compare LT, %97, %c_29, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_30 = stablehlo.constant dense<6> : tensor<i32>
    %105 = stablehlo.add %97, %c_30 : tensor<i32>
    %106 = stablehlo.select %104, %105, %97 : tensor<i1>, tensor<i32>
    %107 = stablehlo.dynamic_update_slice %arg0, %arg2, %100, %103, %106 : (tensor<4x5x6xf32>, tensor<3x3x2xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<4x5x6xf32>
    %108 = stablehlo.slice %arg1 [0:3, 0:1] : (tensor<3x2xi32>) -> tensor<3x1xi32>
    %109 = stablehlo.reshape %108 : (tensor<3x1xi32>) -> tensor<3xi32>
    %cst_31 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %110 = stablehlo.broadcast_in_dim %cst_31, dims = [] : (tensor<f32>) -> tensor<4x3x2xf32>
    %111 = stablehlo.broadcast_in_dim %109, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
    %112 = "stablehlo.scatter"(%110, %111, %arg2) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1, 2], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %113 = stablehlo.add %arg3, %arg4 : tensor<f32>
      stablehlo.return %113 : tensor<f32>
    }) : (tensor<4x3x2xf32>, tensor<3x1xi32>, tensor<3x3x2xf32>) -> tensor<4x3x2xf32>
    return %7, %19, %43, %53, %65, %67, %91, %107, %112 : tensor<4x5x6xf32>, tensor<4x5x6xf32>, tensor<4x5x6xf32>, tensor<4x5x6xf32>, tensor<4x5x6xf32>, tensor<4x5x6xf32>, tensor<3x5x6xf32>, tensor<4x5x6xf32>, tensor<4x3x2xf32>
  }
  func.func private @remainder(%arg0: tensor<3x2xi32>, %arg1: tensor<i32>) -> tensor<3x2xi32> {
    %0 = stablehlo.convert %arg1 : tensor<i32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.compare EQ, %0, %c, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_0 = stablehlo.constant dense<1> : tensor<i32>
    %2 = call @_where(%1, %c_0, %0) : (tensor<i1>, tensor<i32>, tensor<i32>) -> tensor<i32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %4 = stablehlo.remainder %arg0, %3 : tensor<3x2xi32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %6 = stablehlo.compare NE, %4, %5, SIGNED : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi1>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %7 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %8 = stablehlo.compare LT, %4, %7, SIGNED : (tensor<3x2xi32>, tensor<3x2xi32>) -> tensor<3x2xi1>
    %c_3 = stablehlo.constant dense<0> : tensor<i32>
    %9 = stablehlo.compare LT, %2, %c_3, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %10 = stablehlo.broadcast_in_dim %9, dims = [] : (tensor<i1>) -> tensor<3x2xi1>
    %11 = stablehlo.compare NE, %8, %10, UNSIGNED : (tensor<3x2xi1>, tensor<3x2xi1>) -> tensor<3x2xi1>
    %12 = stablehlo.and %11, %6 : tensor<3x2xi1>
    %13 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<i32>) -> tensor<3x2xi32>
    %14 = stablehlo.add %4, %13 : tensor<3x2xi32>
    %15 = stablehlo.select %12, %14, %4 : tensor<3x2xi1>, tensor<3x2xi32>
    return %15 : tensor<3x2xi32>
  }
  func.func private @_where(%arg0: tensor<i1>, %arg1: tensor<i32>, %arg2: tensor<i32>) -> tensor<i32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<i1>, tensor<i32>
    return %0 : tensor<i32>
  }
}
