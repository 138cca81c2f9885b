module @jit_bits attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<11xi32>, %arg1: tensor<11xi32>) -> (tensor<11xi32> {jax.result_info = "result[0]"}, tensor<11xi32> {jax.result_info = "result[1]"}, tensor<11xi32> {jax.result_info = "result[2]"}, tensor<11xi32> {jax.result_info = "result[3]"}, tensor<11xi32> {jax.result_info = "result[4]"}, tensor<11xi32> {jax.result_info = "result[5]"}, tensor<11xi32> {jax.result_info = "result[6]"}, tensor<11xi32> {jax.result_info = "result[7]"}, tensor<11xi8> {jax.result_info = "result[8]"}, tensor<11xi32> {jax.result_info = "result[9]"}, tensor<11xi8> {jax.result_info = "result[10]"}, tensor<11xi32> {jax.result_info = "result[11]"}, tensor<11xi8> {jax.result_info = "result[12]"}, tensor<11xi32> {jax.result_info = "result[13]"}, tensor<11xi8> {jax.result_info = "result[14]"}, tensor<11xui32> {jax.result_info = "result[15]"}, tensor<11xui32> {jax.result_info = "result[16]"}, tensor<11x4xui8> {jax.result_info = "result[17]"}, tensor<2xi32> {jax.result_info = "result[18]"}, tensor<11xi32> {jax.result_info = "result[19]"}) {
    %0 = stablehlo.convert %arg0 : (tensor<11xi32>) -> tensor<11xi8>
    %1 = stablehlo.divide %arg0, %arg1 : tensor<11xi32>
    %2 = stablehlo.remainder %arg0, %arg1 : tensor<11xi32>
    %3 = call @floor_divide(%arg0, %arg1) : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    %4 = call @remainder(%arg0, %arg1) : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    %5 = stablehlo.shift_left %arg0, %arg1 : tensor<11xi32>
    %6 = stablehlo.shift_right_logical %arg0, %arg1 : tensor<11xi32>
    %7 = stablehlo.shift_right_arithmetic %arg0, %arg1 : tensor<11xi32>
    %8 = stablehlo.count_leading_zeros %arg0 : tensor<11xi32>
    %9 = stablehlo.count_leading_zeros %0 : tensor<11xi8>
    %10 = stablehlo.popcnt %arg0 : tensor<11xi32>
    %11 = stablehlo.popcnt %0 : tensor<11xi8>
    %12 = stablehlo.sign %arg0 : tensor<11xi32>
    %13 = stablehlo.sign %0 : tensor<11xi8>
    %14 = stablehlo.abs %arg0 : tensor<11xi32>
    %15 = stablehlo.abs %0 : tensor<11xi8>
    %16 = stablehlo.convert %arg0 : (tensor<11xi32>) -> tensor<11xui32>
    %17 = stablehlo.convert %arg1 : (tensor<11xi32>) -> tensor<11xui32>
    %18 = stablehlo.divide %16, %17 : tensor<11xui32>
    %19 = stablehlo.convert %arg0 : (tensor<11xi32>) -> tensor<11xui32>
    %20 = stablehlo.convert %arg1 : (tensor<11xi32>) -> tensor<11xui32>
    %21 = stablehlo.shift_right_arithmetic %19, %20 : tensor<11xui32>
    %22 = stablehlo.bitcast_convert %arg0 : (tensor<11xi32>) -> tensor<11x4xui8>
    %23 = stablehlo.slice %0 [0:8] : (tensor<11xi8>) -> tensor<8xi8>
    %24 = stablehlo.reshape %23 : (tensor<8xi8>) -> tensor<2x4xi8>
    %25 = stablehlo.bitcast_convert %24 : (tensor<2x4xi8>) -> tensor<2xi32>
    %c = stablehlo.constant dense<5> : tensor<i32>
    %26 = call @remainder_0(%arg1, %c) : (tensor<11xi32>, tensor<i32>) -> tensor<11xi32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %27 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %28 = stablehlo.compare EQ, %arg0, %27, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %29 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %30 = stablehlo.compare NE, %26, %29, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %31 = stablehlo.and %28, %30 : tensor<11xi1>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %c_3 = stablehlo.constant dense<1> : tensor<i32>
    %32 = call @_where_2(%31, %c_2, %c_3) : (tensor<11xi1>, tensor<i32>, tensor<i32>) -> tensor<11xi32>
    %c_4 = stablehlo.constant dense<1> : tensor<i32>
    %33 = stablehlo.broadcast_in_dim %c_4, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %34 = stablehlo.and %26, %33 : tensor<11xi32>
    %35 = stablehlo.multiply %32, %arg0 : tensor<11xi32>
    %36 = call @_where_3(%34, %35, %32) : (tensor<11xi32>, tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    %37 = stablehlo.multiply %arg0, %arg0 : tensor<11xi32>
    %c_5 = stablehlo.constant dense<1> : tensor<i32>
    %38 = stablehlo.broadcast_in_dim %c_5, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %39 = stablehlo.shift_right_logical %26, %38 : tensor<11xi32>
    %c_6 = stablehlo.constant dense<1> : tensor<i32>
    %40 = stablehlo.broadcast_in_dim %c_6, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %41 = stablehlo.and %39, %40 : tensor<11xi32>
    %42 = stablehlo.multiply %36, %37 : tensor<11xi32>
    %43 = call @_where_3(%41, %42, %36) : (tensor<11xi32>, tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    %44 = stablehlo.multiply %37, %37 : tensor<11xi32>
    %c_7 = stablehlo.constant dense<1> : tensor<i32>
    %45 = stablehlo.broadcast_in_dim %c_7, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %46 = stablehlo.shift_right_logical %39, %45 : tensor<11xi32>
    %c_8 = stablehlo.constant dense<1> : tensor<i32>
    %47 = stablehlo.broadcast_in_dim %c_8, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %48 = stablehlo.and %46, %47 : tensor<11xi32>
    %49 = stablehlo.multiply %43, %44 : tensor<11xi32>
    %50 = call @_where_3(%48, %49, %43) : (tensor<11xi32>, tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    %51 = stablehlo.multiply %44, %44 : tensor<11xi32>
    %c_9 = stablehlo.constant dense<1> : tensor<i32>
    %52 = stablehlo.broadcast_in_dim %c_9, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %53 = stablehlo.shift_right_logical %46, %52 : tensor<11xi32>
    %c_10 = stablehlo.constant dense<1> : tensor<i32>
    %54 = stablehlo.broadcast_in_dim %c_10, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %55 = stablehlo.and %53, %54 : tensor<11xi32>
    %56 = stablehlo.multiply %50, %51 : tensor<11xi32>
    %57 = call @_where_3(%55, %56, %50) : (tensor<11xi32>, tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    %58 = stablehlo.multiply %51, %51 : tensor<11xi32>
    %c_11 = stablehlo.constant dense<1> : tensor<i32>
    %59 = stablehlo.broadcast_in_dim %c_11, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %60 = stablehlo.shift_right_logical %53, %59 : tensor<11xi32>
    %c_12 = stablehlo.constant dense<1> : tensor<i32>
    %61 = stablehlo.broadcast_in_dim %c_12, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %62 = stablehlo.and %60, %61 : tensor<11xi32>
    %63 = stablehlo.multiply %57, %58 : tensor<11xi32>
    %64 = call @_where_3(%62, %63, %57) : (tensor<11xi32>, tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    %65 = stablehlo.multiply %58, %58 : tensor<11xi32>
    %c_13 = stablehlo.constant dense<1> : tensor<i32>
    %66 = stablehlo.broadcast_in_dim %c_13, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %67 = stablehlo.shift_right_logical %60, %66 : tensor<11xi32>
    %c_14 = stablehlo.constant dense<1> : tensor<i32>
    %68 = stablehlo.broadcast_in_dim %c_14, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %69 = stablehlo.and %67, %68 : tensor<11xi32>
    %70 = stablehlo.multiply %64, %65 : tensor<11xi32>
    %71 = call @_where_3(%69, %70, %64) : (tensor<11xi32>, tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    return %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %18, %21, %22, %25, %71 : tensor<11xi32>, tensor<11xi32>, tensor<11xi32>, tensor<11xi32>, tensor<11xi32>, tensor<11xi32>, tensor<11xi32>, tensor<11xi32>, tensor<11xi8>, tensor<11xi32>, tensor<11xi8>, tensor<11xi32>, tensor<11xi8>, tensor<11xi32>, tensor<11xi8>, tensor<11xui32>, tensor<11xui32>, tensor<11x4xui8>, tensor<2xi32>, tensor<11xi32>
  }
  func.func private @floor_divide(%arg0: tensor<11xi32>, %arg1: tensor<11xi32>) -> tensor<11xi32> {
    %0 = stablehlo.divide %arg0, %arg1 : tensor<11xi32>
    %1 = stablehlo.sign %arg0 : tensor<11xi32>
    %2 = stablehlo.sign %arg1 : tensor<11xi32>
    %3 = stablehlo.compare NE, %1, %2, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %4 = stablehlo.remainder %arg0, %arg1 : tensor<11xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %6 = stablehlo.compare NE, %4, %5, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %7 = stablehlo.and %3, %6 : tensor<11xi1>
    %c_0 = stablehlo.constant dense<1> : tensor<i32>
    %8 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %9 = stablehlo.subtract %0, %8 : tensor<11xi32>
    %10 = call @_where(%7, %9, %0) : (tensor<11xi1>, tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    return %10 : tensor<11xi32>
  }
  func.func private @_where(%arg0: tensor<11xi1>, %arg1: tensor<11xi32>, %arg2: tensor<11xi32>) -> tensor<11xi32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<11xi1>, tensor<11xi32>
    return %0 : tensor<11xi32>
  }
  func.func private @remainder(%arg0: tensor<11xi32>, %arg1: tensor<11xi32>) -> tensor<11xi32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %1 = stablehlo.compare EQ, %arg1, %0, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %c_0 = stablehlo.constant dense<1> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %3 = call @_where(%1, %2, %arg1) : (tensor<11xi1>, tensor<11xi32>, tensor<11xi32>) -> tensor<11xi32>
    %4 = stablehlo.remainder %arg0, %3 : tensor<11xi32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %6 = stablehlo.compare NE, %4, %5, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %7 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %8 = stablehlo.compare LT, %4, %7, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %c_3 = stablehlo.constant dense<0> : tensor<i32>
    %9 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %10 = stablehlo.compare LT, %3, %9, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %11 = stablehlo.compare NE, %8, %10, UNSIGNED : (tensor<11xi1>, tensor<11xi1>) -> tensor<11xi1>
    %12 = stablehlo.and %11, %6 : tensor<11xi1>
    %13 = stablehlo.add %4, %3 : tensor<11xi32>
    %14 = stablehlo.select %12, %13, %4 : tensor<11xi1>, tensor<11xi32>
    return %14 : tensor<11xi32>
  }
  func.func private @remainder_0(%arg0: tensor<11xi32>, %arg1: tensor<i32>) -> tensor<11xi32> {
    %0 = stablehlo.convert %arg1 : tensor<i32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.compare EQ, %0, %c, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_0 = stablehlo.constant dense<1> : tensor<i32>
    %2 = call @_where_1(%1, %c_0, %0) : (tensor<i1>, tensor<i32>, tensor<i32>) -> tensor<i32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %4 = stablehlo.remainder %arg0, %3 : tensor<11xi32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %6 = stablehlo.compare NE, %4, %5, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %7 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %8 = stablehlo.compare LT, %4, %7, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %c_3 = stablehlo.constant dense<0> : tensor<i32>
    %9 = stablehlo.compare LT, %2, %c_3, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %10 = stablehlo.broadcast_in_dim %9, dims = [] : (tensor<i1>) -> tensor<11xi1>
    %11 = stablehlo.compare NE, %8, %10, UNSIGNED : (tensor<11xi1>, tensor<11xi1>) -> tensor<11xi1>
    %12 = stablehlo.and %11, %6 : tensor<11xi1>
    %13 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %14 = stablehlo.add %4, %13 : tensor<11xi32>
    %15 = stablehlo.select %12, %14, %4 : tensor<11xi1>, tensor<11xi32>
    return %15 : tensor<11xi32>
  }
  func.func private @_where_1(%arg0: tensor<i1>, %arg1: tensor<i32>, %arg2: tensor<i32>) -> tensor<i32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<i1>, tensor<i32>
    return %0 : tensor<i32>
  }
  func.func private @_where_2(%arg0: tensor<11xi1>, %arg1: tensor<i32>, %arg2: tensor<i32>) -> tensor<11xi32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %2 = stablehlo.select %arg0, %0, %1 : tensor<11xi1>, tensor<11xi32>
    return %2 : tensor<11xi32>
  }
  func.func private @_where_3(%arg0: tensor<11xi32>, %arg1: tensor<11xi32>, %arg2: tensor<11xi32>) -> tensor<11xi32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %1 = stablehlo.compare NE, %arg0, %0, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %2 = stablehlo.select %1, %arg1, %arg2 : tensor<11xi1>, tensor<11xi32>
    return %2 : tensor<11xi32>
  }
}
