module @jit_reductions attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<3x11xf32>, %arg1: tensor<11xi32>) -> (tensor<11xi32> {jax.result_info = "result[0]"}, tensor<3xi32> {jax.result_info = "result[1]"}, tensor<11xi32> {jax.result_info = "result[2]"}, tensor<3xi32> {jax.result_info = "result[3]"}, tensor<11xf32> {jax.result_info = "result[4]"}, tensor<3xf32> {jax.result_info = "result[5]"}, tensor<11xi32> {jax.result_info = "result[6]"}, tensor<3xi32> {jax.result_info = "result[7]"}, tensor<i1> {jax.result_info = "result[8]"}, tensor<i1> {jax.result_info = "result[9]"}, tensor<i32> {jax.result_info = "result[10]"}, tensor<i32> {jax.result_info = "result[11]"}, tensor<i32> {jax.result_info = "result[12]"}, tensor<i32> {jax.result_info = "result[13]"}, tensor<i32> {jax.result_info = "result[14]"}, tensor<i32> {jax.result_info = "result[15]"}, tensor<i32> {jax.result_info = "result[16]"}, tensor<i32> {jax.result_info = "result[17]"}) {
    %0 = call @argmax(%arg0) : (tensor<3x11xf32>) -> tensor<11xi32>
    %1 = call @argmax_0(%arg0) : (tensor<3x11xf32>) -> tensor<3xi32>
    %2 = call @argmin(%arg0) : (tensor<3x11xf32>) -> tensor<11xi32>
    %3 = call @argmin_1(%arg0) : (tensor<3x11xf32>) -> tensor<3xi32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %4 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.maximum across dimensions = [0] : (tensor<3x11xf32>, tensor<f32>) -> tensor<11xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %5 = stablehlo.reduce(%arg0 init: %cst_0) applies stablehlo.maximum across dimensions = [1] : (tensor<3x11xf32>, tensor<f32>) -> tensor<3xf32>
    %6 = call @_nanargmax(%arg0) : (tensor<3x11xf32>) -> tensor<11xi32>
    %7 = call @_nanargmax_3(%arg0) : (tensor<3x11xf32>) -> tensor<3xi32>
    %cst_1 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %8 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<3x11xf32>
    %9 = stablehlo.compare GT, %arg0, %8, FLOAT : (tensor<3x11xf32>, tensor<3x11xf32>) -> tensor<3x11xi1>
    %c = stablehlo.constant dense<false> : tensor<i1>
    %10 = stablehlo.reduce(%9 init: %c) applies stablehlo.or across dimensions = [0, 1] : (tensor<3x11xi1>, tensor<i1>) -> tensor<i1>
    %c_2 = stablehlo.constant dense<true> : tensor<i1>
    %11 = stablehlo.reduce(%9 init: %c_2) applies stablehlo.and across dimensions = [0, 1] : (tensor<3x11xi1>, tensor<i1>) -> tensor<i1>
    %12 = stablehlo.reshape %9 : (tensor<3x11xi1>) -> tensor<33xi1>
    %13 = call @argmax_5(%12) : (tensor<33xi1>) -> tensor<i32>
    %14 = call @count_nonzero(%9) : (tensor<3x11xi1>) -> tensor<i32>
    %c_3 = stablehlo.constant dense<5> : tensor<i32>
    %15 = stablehlo.reduce(%arg1 init: %c_3) applies stablehlo.maximum across dimensions = [0] : (tensor<11xi32>, tensor<i32>) -> tensor<i32>
    %c_4 = stablehlo.constant dense<5> : tensor<i32>
    %16 = stablehlo.reduce(%arg1 init: %c_4) applies stablehlo.or across dimensions = [0] : (tensor<11xi32>, tensor<i32>) -> tensor<i32>
    %c_5 = stablehlo.constant dense<5> : tensor<i32>
    %17 = stablehlo.reduce(%arg1 init: %c_5) applies stablehlo.and across dimensions = [0] : (tensor<11xi32>, tensor<i32>) -> tensor<i32>
    %c_6 = stablehlo.constant dense<0> : tensor<i32>
    %18 = stablehlo.reduce(%arg1 init: %c_6) applies stablehlo.xor across dimensions = [0] : (tensor<11xi32>, tensor<i32>) -> tensor<i32>
    %c_7 = stablehlo.constant dense<0> : tensor<i32>
    %c_8 = stablehlo.constant dense<1> : tensor<i32>
    %19:2 = stablehlo.reduce(%arg1 init: %c_7), (%arg1 init: %c_8) across dimensions = [0] : (tensor<11xi32>, tensor<11xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
     reducer(%arg2: tensor<i32>, %arg4: tensor<i32>) (%arg3: tensor<i32>, %arg5: tensor<i32>)  {
      %20 = stablehlo.add %arg2, %arg4 : tensor<i32>
      %21 = stablehlo.multiply %arg3, %arg5 : tensor<i32>
      stablehlo.return %20, %21 : tensor<i32>, tensor<i32>
    }
    return %0, %1, %2, %3, %4, %5, %6, %7, %10, %11, %13, %14, %15, %16, %17, %18, %19#0, %19#1 : tensor<11xi32>, tensor<3xi32>, tensor<11xi32>, tensor<3xi32>, tensor<11xf32>, tensor<3xf32>, tensor<11xi32>, tensor<3xi32>, tensor<i1>, tensor<i1>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>
  }
  func.func private @argmax(%arg0: tensor<3x11xf32>) -> tensor<11xi32> {
    %0 = stablehlo.iota dim = 0 : tensor<3x11xi32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1:2 = stablehlo.reduce(%arg0 init: %cst), (%0 init: %c) across dimensions = [0] : (tensor<3x11xf32>, tensor<3x11xi32>, tensor<f32>, tensor<i32>) -> (tensor<11xf32>, tensor<11xi32>)
     reducer(%arg1: tensor<f32>, %arg3: tensor<f32>) (%arg2: tensor<i32>, %arg4: tensor<i32>)  {
      %2 = stablehlo.compare GT, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.compare NE, %arg1, %arg1, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %4 = stablehlo.or %2, %3 : tensor<i1>
      %5 = stablehlo.compare EQ, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.compare LT, %arg2, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %7 = stablehlo.and %5, %6 : tensor<i1>
      %8 = stablehlo.or %4, %7 : tensor<i1>
      %9 = stablehlo.select %4, %arg1, %arg3 : tensor<i1>, tensor<f32>
      %10 = stablehlo.select %8, %arg2, %arg4 : tensor<i1>, tensor<i32>
      stablehlo.return %9, %10 : tensor<f32>, tensor<i32>
    }
    return %1#1 : tensor<11xi32>
  }
  func.func private @argmax_0(%arg0: tensor<3x11xf32>) -> tensor<3xi32> {
    %0 = stablehlo.iota dim = 1 : tensor<3x11xi32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1:2 = stablehlo.reduce(%arg0 init: %cst), (%0 init: %c) across dimensions = [1] : (tensor<3x11xf32>, tensor<3x11xi32>, tensor<f32>, tensor<i32>) -> (tensor<3xf32>, tensor<3xi32>)
     reducer(%arg1: tensor<f32>, %arg3: tensor<f32>) (%arg2: tensor<i32>, %arg4: tensor<i32>)  {
      %2 = stablehlo.compare GT, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.compare NE, %arg1, %arg1, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %4 = stablehlo.or %2, %3 : tensor<i1>
      %5 = stablehlo.compare EQ, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.compare LT, %arg2, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %7 = stablehlo.and %5, %6 : tensor<i1>
      %8 = stablehlo.or %4, %7 : tensor<i1>
      %9 = stablehlo.select %4, %arg1, %arg3 : tensor<i1>, tensor<f32>
      %10 = stablehlo.select %8, %arg2, %arg4 : tensor<i1>, tensor<i32>
      stablehlo.return %9, %10 : tensor<f32>, tensor<i32>
    }
    return %1#1 : tensor<3xi32>
  }
  func.func private @argmin(%arg0: tensor<3x11xf32>) -> tensor<11xi32> {
    %0 = stablehlo.iota dim = 0 : tensor<3x11xi32>
    %cst = stablehlo.constant dense<0x7F800000> : tensor<f32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1:2 = stablehlo.reduce(%arg0 init: %cst), (%0 init: %c) across dimensions = [0] : (tensor<3x11xf32>, tensor<3x11xi32>, tensor<f32>, tensor<i32>) -> (tensor<11xf32>, tensor<11xi32>)
     reducer(%arg1: tensor<f32>, %arg3: tensor<f32>) (%arg2: tensor<i32>, %arg4: tensor<i32>)  {
      %2 = stablehlo.compare LT, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.compare NE, %arg1, %arg1, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %4 = stablehlo.or %2, %3 : tensor<i1>
      %5 = stablehlo.compare EQ, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.compare LT, %arg2, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %7 = stablehlo.and %5, %6 : tensor<i1>
      %8 = stablehlo.or %4, %7 : tensor<i1>
      %9 = stablehlo.select %4, %arg1, %arg3 : tensor<i1>, tensor<f32>
      %10 = stablehlo.select %8, %arg2, %arg4 : tensor<i1>, tensor<i32>
      stablehlo.return %9, %10 : tensor<f32>, tensor<i32>
    }
    return %1#1 : tensor<11xi32>
  }
  func.func private @argmin_1(%arg0: tensor<3x11xf32>) -> tensor<3xi32> {
    %0 = stablehlo.iota dim = 1 : tensor<3x11xi32>
    %cst = stablehlo.constant dense<0x7F800000> : tensor<f32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1:2 = stablehlo.reduce(%arg0 init: %cst), (%0 init: %c) across dimensions = [1] : (tensor<3x11xf32>, tensor<3x11xi32>, tensor<f32>, tensor<i32>) -> (tensor<3xf32>, tensor<3xi32>)
     reducer(%arg1: tensor<f32>, %arg3: tensor<f32>) (%arg2: tensor<i32>, %arg4: tensor<i32>)  {
      %2 = stablehlo.compare LT, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.compare NE, %arg1, %arg1, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %4 = stablehlo.or %2, %3 : tensor<i1>
      %5 = stablehlo.compare EQ, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.compare LT, %arg2, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %7 = stablehlo.and %5, %6 : tensor<i1>
      %8 = stablehlo.or %4, %7 : tensor<i1>
      %9 = stablehlo.select %4, %arg1, %arg3 : tensor<i1>, tensor<f32>
      %10 = stablehlo.select %8, %arg2, %arg4 : tensor<i1>, tensor<i32>
      stablehlo.return %9, %10 : tensor<f32>, tensor<i32>
    }
    return %1#1 : tensor<3xi32>
  }
  func.func private @_nanargmax(%arg0: tensor<3x11xf32>) -> tensor<11xi32> {
    %0 = stablehlo.compare NE, %arg0, %arg0, FLOAT : (tensor<3x11xf32>, tensor<3x11xf32>) -> tensor<3x11xi1>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = call @_where(%0, %cst, %arg0) : (tensor<3x11xi1>, tensor<f32>, tensor<3x11xf32>) -> tensor<3x11xf32>
    %2 = call @argmax(%1) : (tensor<3x11xf32>) -> tensor<11xi32>
    %c = stablehlo.constant dense<true> : tensor<i1>
    %3 = stablehlo.reduce(%0 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<3x11xi1>, tensor<i1>) -> tensor<11xi1>
    %c_0 = stablehlo.constant dense<-1> : tensor<i32>
    %4 = call @_where_2(%3, %c_0, %2) : (tensor<11xi1>, tensor<i32>, tensor<11xi32>) -> tensor<11xi32>
    return %4 : tensor<11xi32>
  }
  func.func private @_where(%arg0: tensor<3x11xi1>, %arg1: tensor<f32>, %arg2: tensor<3x11xf32>) -> tensor<3x11xf32> {
    %0 = stablehlo.convert %arg1 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<3x11xf32>
    %2 = stablehlo.select %arg0, %1, %arg2 : tensor<3x11xi1>, tensor<3x11xf32>
    return %2 : tensor<3x11xf32>
  }
  func.func private @_where_2(%arg0: tensor<11xi1>, %arg1: tensor<i32>, %arg2: tensor<11xi32>) -> tensor<11xi32> {
    %0 = stablehlo.convert %arg1 : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %2 = stablehlo.select %arg0, %1, %arg2 : tensor<11xi1>, tensor<11xi32>
    return %2 : tensor<11xi32>
  }
  func.func private @_nanargmax_3(%arg0: tensor<3x11xf32>) -> tensor<3xi32> {
    %0 = stablehlo.compare NE, %arg0, %arg0, FLOAT : (tensor<3x11xf32>, tensor<3x11xf32>) -> tensor<3x11xi1>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = call @_where(%0, %cst, %arg0) : (tensor<3x11xi1>, tensor<f32>, tensor<3x11xf32>) -> tensor<3x11xf32>
    %2 = call @argmax_0(%1) : (tensor<3x11xf32>) -> tensor<3xi32>
    %c = stablehlo.constant dense<true> : tensor<i1>
    %3 = stablehlo.reduce(%0 init: %c) applies stablehlo.and across dimensions = [1] : (tensor<3x11xi1>, tensor<i1>) -> tensor<3xi1>
    %c_0 = stablehlo.constant dense<-1> : tensor<i32>
    %4 = call @_where_4(%3, %c_0, %2) : (tensor<3xi1>, tensor<i32>, tensor<3xi32>) -> tensor<3xi32>
    return %4 : tensor<3xi32>
  }
  func.func private @_where_4(%arg0: tensor<3xi1>, %arg1: tensor<i32>, %arg2: tensor<3xi32>) -> tensor<3xi32> {
    %0 = stablehlo.convert %arg1 : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<3xi32>
    %2 = stablehlo.select %arg0, %1, %arg2 : tensor<3xi1>, tensor<3xi32>
    return %2 : tensor<3xi32>
  }
  func.func private @argmax_5(%arg0: tensor<33xi1>) -> tensor<i32> {
    %0 = stablehlo.iota dim = 0 : tensor<33xi32>
    %c = stablehlo.constant dense<false> : tensor<i1>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %1:2 = stablehlo.reduce(%arg0 init: %c), (%0 init: %c_0) across dimensions = [0] : (tensor<33xi1>, tensor<33xi32>, tensor<i1>, tensor<i32>) -> (tensor<i1>, tensor<i32>)
     reducer(%arg1: tensor<i1>, %arg3: tensor<i1>) (%arg2: tensor<i32>, %arg4: tensor<i32>)  {
      %2 = stablehlo.compare GT, %arg1, %arg3, UNSIGNED : (tensor<i1>, tensor<i1>) -> tensor<i1>
      %3 = stablehlo.compare NE, %arg1, %arg1, UNSIGNED : (tensor<i1>, tensor<i1>) -> tensor<i1>
      %4 = stablehlo.or %2, %3 : tensor<i1>
      %5 = stablehlo.compare EQ, %arg1, %arg3, UNSIGNED : (tensor<i1>, tensor<i1>) -> tensor<i1>
      %6 = stablehlo.compare LT, %arg2, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %7 = stablehlo.and %5, %6 : tensor<i1>
      %8 = stablehlo.or %4, %7 : tensor<i1>
      %9 = stablehlo.select %4, %arg1, %arg3 : tensor<i1>, tensor<i1>
      %10 = stablehlo.select %8, %arg2, %arg4 : tensor<i1>, tensor<i32>
      stablehlo.return %9, %10 : tensor<i1>, tensor<i32>
    }
    return %1#1 : tensor<i32>
  }
  func.func private @count_nonzero(%arg0: tensor<3x11xi1>) -> tensor<i32> {
    %c = stablehlo.constant dense<false> : tensor<i1>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i1>) -> tensor<3x11xi1>
    %1 = stablehlo.compare NE, %arg0, %0, UNSIGNED : (tensor<3x11xi1>, tensor<3x11xi1>) -> tensor<3x11xi1>
    %2 = stablehlo.convert %1 : (tensor<3x11xi1>) -> tensor<3x11xi32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %3 = stablehlo.reduce(%2 init: %c_0) applies stablehlo.add across dimensions = [0, 1] : (tensor<3x11xi32>, tensor<i32>) -> tensor<i32>
    return %3 : tensor<i32>
  }
}
