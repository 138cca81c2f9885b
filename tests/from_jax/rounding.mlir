module @jit_rounding attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<11xf32>) -> (tensor<11xf32> {jax.result_info = "result[0]"}, tensor<11xf32> {jax.result_info = "result[1]"}, tensor<11xf32> {jax.result_info = "result[2]"}, tensor<11xf32> {jax.result_info = "result[3]"}, tensor<11xi1> {jax.result_info = "result[4]"}, tensor<11xi1> {jax.result_info = "result[5]"}, tensor<11xf32> {jax.result_info = "result[6]"}, tensor<11xi1> {jax.result_info = "result[7]"}, tensor<11xi8> {jax.result_info = "result[8]"}, tensor<11xui8> {jax.result_info = "result[9]"}, tensor<11xi32> {jax.result_info = "result[10]"}, tensor<11xf16> {jax.result_info = "result[11]"}, tensor<11xf32> {jax.result_info = "result[12]"}, tensor<11xf32> {jax.result_info = "result[13]"}, tensor<11xf32> {jax.result_info = "result[14]"}, tensor<11xi1> {jax.result_info = "result[15]"}, tensor<11xi1> {jax.result_info = "result[16]"}, tensor<11xf32> {jax.result_info = "result[17]"}, tensor<11xf32> {jax.result_info = "result[18]"}) {
    %0 = call @round(%arg0) : (tensor<11xf32>) -> tensor<11xf32>
    %1 = stablehlo.round_nearest_afz %arg0 : tensor<11xf32>
    %2 = stablehlo.floor %arg0 : tensor<11xf32>
    %3 = stablehlo.sign %arg0 : tensor<11xf32>
    %4 = stablehlo.is_finite %arg0 : (tensor<11xf32>) -> tensor<11xi1>
    %5 = call @signbit(%arg0) : (tensor<11xf32>) -> tensor<11xi1>
    %6 = stablehlo.cbrt %arg0 : tensor<11xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<11xf32>
    %8 = stablehlo.compare NE, %arg0, %7, FLOAT : (tensor<11xf32>, tensor<11xf32>) -> tensor<11xi1>
    %9 = stablehlo.convert %8 : tensor<11xi1>
    %10 = stablehlo.convert %arg0 : (tensor<11xf32>) -> tensor<11xi8>
    %11 = stablehlo.convert %arg0 : (tensor<11xf32>) -> tensor<11xui8>
    %12 = stablehlo.convert %arg0 : (tensor<11xf32>) -> tensor<11xi32>
    %13 = stablehlo.convert %arg0 : (tensor<11xf32>) -> tensor<11xf16>
    %14 = stablehlo.reverse %arg0, dims = [0] : tensor<11xf32>
    %15 = stablehlo.maximum %arg0, %14 : tensor<11xf32>
    %16 = call @fmod(%arg0, %14) : (tensor<11xf32>, tensor<11xf32>) -> tensor<11xf32>
    %17 = chlo.next_after %arg0, %14 : tensor<11xf32>, tensor<11xf32> -> tensor<11xf32>
    %18 = stablehlo.compare GE, %arg0, %14, FLOAT : (tensor<11xf32>, tensor<11xf32>) -> tensor<11xi1>
    %19 = stablehlo.compare NE, %arg0, %14, FLOAT : (tensor<11xf32>, tensor<11xf32>) -> tensor<11xi1>
    %cst_0 = stablehlo.constant dense<1.234500e+00> : tensor<f32>
    %20 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<11xf32>
    %21 = stablehlo.multiply %arg0, %20 : tensor<11xf32>
    %22 = stablehlo.reduce_precision %21, format = e5m3 : tensor<11xf32>
    %cst_1 = stablehlo.constant dense<-1.000000e+00> : tensor<f32>
    %cst_2 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %23 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<11xf32>
    %24 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<11xf32>
    %25 = stablehlo.clamp %23, %arg0, %24 : tensor<11xf32>
    return %0, %1, %2, %3, %4, %5, %6, %9, %10, %11, %12, %13, %15, %16, %17, %18, %19, %22, %25 : tensor<11xf32>, tensor<11xf32>, tensor<11xf32>, tensor<11xf32>, tensor<11xi1>, tensor<11xi1>, tensor<11xf32>, tensor<11xi1>, tensor<11xi8>, tensor<11xui8>, tensor<11xi32>, tensor<11xf16>, tensor<11xf32>, tensor<11xf32>, tensor<11xf32>, tensor<11xi1>, tensor<11xi1>, tensor<11xf32>, tensor<11xf32>
  }
  func.func private @round(%arg0: tensor<11xf32>) -> tensor<11xf32> {
    %0 = stablehlo.round_nearest_even %arg0 : tensor<11xf32>
    return %0 : tensor<11xf32>
  }
  func.func private @signbit(%arg0: tensor<11xf32>) -> tensor<11xi1> {
    %0 = stablehlo.bitcast_convert %arg0 : (tensor<11xf32>) -> tensor<11xi32>
    %c = stablehlo.constant dense<31> : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %2 = stablehlo.shift_right_arithmetic %0, %1 : tensor<11xi32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %3 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<11xi32>
    %4 = stablehlo.compare NE, %2, %3, SIGNED : (tensor<11xi32>, tensor<11xi32>) -> tensor<11xi1>
    %5 = stablehlo.convert %4 : tensor<11xi1>
    return %5 : tensor<11xi1>
  }
  func.func private @fmod(%arg0: tensor<11xf32>, %arg1: tensor<11xf32>) -> tensor<11xf32> {
    %0 = stablehlo.remainder %arg0, %arg1 : tensor<11xf32>
    return %0 : tensor<11xf32>
  }
}
