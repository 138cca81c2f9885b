module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x3x4xf32>, %arg1: tensor<4x3x5xf32>) -> (tensor<5x3x2xf32> {jax.result_info = "result[0]"}, tensor<2x5xf32> {jax.result_info = "result[1]"}, tensor<4x5xf32> {jax.result_info = "result[2]"}, tensor<3x5xi1> {jax.result_info = "result[3]"}, tensor<3x3xi32> {jax.result_info = "result[4]"}, tensor<3x3xf32> {jax.result_info = "result[5]"}) {
    %0 = stablehlo.dot_general %arg1, %arg0, batching_dims = [1] x [1], contracting_dims = [0] x [2], precision = [DEFAULT, DEFAULT] : (tensor<4x3x5xf32>, tensor<2x3x4xf32>) -> tensor<3x5x2xf32>
    %1 = stablehlo.transpose %0, dims = [1, 0, 2] : (tensor<3x5x2xf32>) -> tensor<5x3x2xf32>
    %2 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1, 2] x [1, 0], precision = [HIGHEST, HIGHEST] : (tensor<2x3x4xf32>, tensor<4x3x5xf32>) -> tensor<2x5xf32>
    %3 = stablehlo.slice %arg0 [0:1, 0:1, 0:4] : (tensor<2x3x4xf32>) -> tensor<1x1x4xf32>
    %4 = stablehlo.reshape %3 : (tensor<1x1x4xf32>) -> tensor<4xf32>
    %5 = stablehlo.slice %arg1 [0:1, 0:1, 0:5] : (tensor<4x3x5xf32>) -> tensor<1x1x5xf32>
    %6 = stablehlo.reshape %5 : (tensor<1x1x5xf32>) -> tensor<5xf32>
    %7 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<4xf32>) -> tensor<4x1xf32>
    %8 = stablehlo.broadcast_in_dim %6, dims = [1] : (tensor<5xf32>) -> tensor<1x5xf32>
    %9 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<4x1xf32>) -> tensor<4x5xf32>
    %10 = stablehlo.broadcast_in_dim %8, dims = [0, 1] : (tensor<1x5xf32>) -> tensor<4x5xf32>
    %11 = stablehlo.multiply %9, %10 : tensor<4x5xf32>
    %12 = stablehlo.slice %arg0 [0:1, 0:3, 0:4] : (tensor<2x3x4xf32>) -> tensor<1x3x4xf32>
    %13 = stablehlo.reshape %12 : (tensor<1x3x4xf32>) -> tensor<3x4xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3x4xf32>
    %15 = stablehlo.compare GT, %13, %14, FLOAT : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xi1>
    %16 = stablehlo.slice %arg1 [0:4, 0:1, 0:5] : (tensor<4x3x5xf32>) -> tensor<4x1x5xf32>
    %17 = stablehlo.reshape %16 : (tensor<4x1x5xf32>) -> tensor<4x5xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %18 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4x5xf32>
    %19 = stablehlo.compare GT, %17, %18, FLOAT : (tensor<4x5xf32>, tensor<4x5xf32>) -> tensor<4x5xi1>
    %20 = stablehlo.dot_general %15, %19, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3x4xi1>, tensor<4x5xi1>) -> tensor<3x5xi1>
    %21 = stablehlo.transpose %arg0, dims = [0, 2, 1] : (tensor<2x3x4xf32>) -> tensor<2x4x3xf32>
    %22 = stablehlo.slice %arg0 [0:1, 0:3, 0:4] : (tensor<2x3x4xf32>) -> tensor<1x3x4xf32>
    %23 = stablehlo.reshape %22 : (tensor<1x3x4xf32>) -> tensor<3x4xf32>
    %cst_1 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %24 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<3x4xf32>
    %25 = stablehlo.multiply %23, %24 : tensor<3x4xf32>
    %26 = stablehlo.convert %25 : (tensor<3x4xf32>) -> tensor<3x4xi8>
    %27 = stablehlo.slice %21 [0:1, 0:4, 0:3] : (tensor<2x4x3xf32>) -> tensor<1x4x3xf32>
    %28 = stablehlo.reshape %27 : (tensor<1x4x3xf32>) -> tensor<4x3xf32>
    %cst_2 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %29 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<4x3xf32>
    %30 = stablehlo.multiply %28, %29 : tensor<4x3xf32>
    %31 = stablehlo.convert %30 : (tensor<4x3xf32>) -> tensor<4x3xi8>
    %32 = stablehlo.dot_general %26, %31, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3x4xi8>, tensor<4x3xi8>) -> tensor<3x3xi32>
    %33 = stablehlo.transpose %arg0, dims = [0, 2, 1] : (tensor<2x3x4xf32>) -> tensor<2x4x3xf32>
    %34 = stablehlo.slice %arg0 [0:1, 0:3, 0:4] : (tensor<2x3x4xf32>) -> tensor<1x3x4xf32>
    %35 = stablehlo.reshape %34 : (tensor<1x3x4xf32>) -> tensor<3x4xf32>
    %36 = stablehlo.convert %35 : (tensor<3x4xf32>) -> tensor<3x4xbf16>
    %37 = stablehlo.slice %33 [0:1, 0:4, 0:3] : (tensor<2x4x3xf32>) -> tensor<1x4x3xf32>
    %38 = stablehlo.reshape %37 : (tensor<1x4x3xf32>) -> tensor<4x3xf32>
    %39 = stablehlo.convert %38 : (tensor<4x3xf32>) -> tensor<4x3xbf16>
    %40 = stablehlo.dot_general %36, %39, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3x4xbf16>, tensor<4x3xbf16>) -> tensor<3x3xf32>
    return %1, %2, %11, %20, %32, %40 : tensor<5x3x2xf32>, tensor<2x5xf32>, tensor<4x5xf32>, tensor<3x5xi1>, tensor<3x3xi32>, tensor<3x3xf32>
  }
}
