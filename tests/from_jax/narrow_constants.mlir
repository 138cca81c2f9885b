module @jit_narrow_constants attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<3x40xf32>) -> (tensor<3x40xf32> {jax.result_info = "result[0]"}, tensor<3x40xf32> {jax.result_info = "result[1]"}, tensor<3x40xf32> {jax.result_info = "result[2]"}, tensor<3x40xf32> {jax.result_info = "result[3]"}, tensor<3x40xf32> {jax.result_info = "result[4]"}, tensor<3x40xf32> {jax.result_info = "result[5]"}, tensor<3x40xf32> {jax.result_info = "result[6]"}, tensor<3x40xf32> {jax.result_info = "result[7]"}, tensor<3x40xf32> {jax.result_info = "result[8]"}, tensor<3x40xf32> {jax.result_info = "result[9]"}, tensor<3x40xf32> {jax.result_info = "result[10]"}, tensor<3x40xf32> {jax.result_info = "result[11]"}, tensor<3x40xf32> {jax.result_info = "result[12]"}, tensor<3x40xf32> {jax.result_info = "result[13]"}, tensor<3x40xf32> {jax.result_info = "result[14]"}, tensor<3x40xf32> {jax.result_info = "result[15]"}, tensor<3x40xf32> {jax.result_info = "result[16]"}, tensor<3x40xf32> {jax.result_info = "result[17]"}, tensor<3x40xf32> {jax.result_info = "result[18]"}, tensor<3x40xf32> {jax.result_info = "result[19]"}, tensor<3x40xf32> {jax.result_info = "result[20]"}) {
    %cst = stablehlo.constant dense<"0x0000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000803F004040408040A040C0400000"> : tensor<3x40xbf16>
    %cst_0 = stablehlo.constant dense<[[0.000000e+00], [5.000000e+00], [3.000000e+00]]> : tensor<3x1xbf16>
    %cst_1 = stablehlo.constant dense<1.000000e+00> : tensor<3x40xbf16>
    %cst_2 = stablehlo.constant dense<"0x0000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000003C004000420044004500460000"> : tensor<3x40xf16>
    %cst_3 = stablehlo.constant dense<[[0.000000e+00], [5.000000e+00], [3.000000e+00]]> : tensor<3x1xf16>
    %cst_4 = stablehlo.constant dense<1.000000e+00> : tensor<3x40xf16>
    %cst_5 = stablehlo.constant dense<"0x00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00384044484A4C00"> : tensor<3x40xf8E4M3FN>
    %cst_6 = stablehlo.constant dense<[[0.000000e+00], [5.000000e+00], [3.000000e+00]]> : tensor<3x1xf8E4M3FN>
    %cst_7 = stablehlo.constant dense<1.000000e+00> : tensor<3x40xf8E4M3FN>
    %c = stablehlo.constant dense<"0x000102030405060001020304050600010203040506000102030405060001020304050600010203040506000102030405060001020304050600010203040506000102030405060001020304050600010203040506000102030405060001020304050600010203040506000102030405060001020304050600"> : tensor<3x40xi4>
    %c_8 = stablehlo.constant dense<[[0], [5], [3]]> : tensor<3x1xi4>
    %c_9 = stablehlo.constant dense<1> : tensor<3x40xi4>
    %c_10 = stablehlo.constant dense<"0x000102030405060001020304050600010203040506000102030405060001020304050600010203040506000102030405060001020304050600010203040506000102030405060001020304050600010203040506000102030405060001020304050600010203040506000102030405060001020304050600"> : tensor<3x40xui8>
    %c_11 = stablehlo.constant dense<[[0], [5], [3]]> : tensor<3x1xui8>
    %c_12 = stablehlo.constant dense<1> : tensor<3x40xui8>
    %c_13 = stablehlo.constant dense<"0x000001000200030004000500060000000100020003000400050006000000010002000300040005000600000001000200030004000500060000000100020003000400050006000000010002000300040005000600000001000200030004000500060000000100020003000400050006000000010002000300040005000600000001000200030004000500060000000100020003000400050006000000010002000300040005000600000001000200030004000500060000000100020003000400050006000000010002000300040005000600000001000200030004000500060000000100020003000400050006000000"> : tensor<3x40xi16>
    %c_14 = stablehlo.constant dense<[[0], [5], [3]]> : tensor<3x1xi16>
    %c_15 = stablehlo.constant dense<1> : tensor<3x40xi16>
    %c_16 = stablehlo.constant dense<"0x000101010101010001010101010100010101010101000101010101010001010101010100010101010101000101010101010001010101010100010101010101000101010101010001010101010100010101010101000101010101010001010101010100010101010101000101010101010001010101010100"> : tensor<3x40xi1>
    %c_17 = stablehlo.constant dense<[[false], [true], [true]]> : tensor<3x1xi1>
    %c_18 = stablehlo.constant dense<true> : tensor<3x40xi1>
    %0 = stablehlo.convert %cst : (tensor<3x40xbf16>) -> tensor<3x40xf32>
    %1 = stablehlo.add %arg0, %0 : tensor<3x40xf32>
    %2 = stablehlo.convert %cst_0 : (tensor<3x1xbf16>) -> tensor<3x1xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %4 = stablehlo.add %arg0, %3 : tensor<3x40xf32>
    %5 = stablehlo.convert %cst_1 : (tensor<3x40xbf16>) -> tensor<3x40xf32>
    %6 = stablehlo.add %arg0, %5 : tensor<3x40xf32>
    %7 = stablehlo.convert %cst_2 : (tensor<3x40xf16>) -> tensor<3x40xf32>
    %8 = stablehlo.add %arg0, %7 : tensor<3x40xf32>
    %9 = stablehlo.convert %cst_3 : (tensor<3x1xf16>) -> tensor<3x1xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %11 = stablehlo.add %arg0, %10 : tensor<3x40xf32>
    %12 = stablehlo.convert %cst_4 : (tensor<3x40xf16>) -> tensor<3x40xf32>
    %13 = stablehlo.add %arg0, %12 : tensor<3x40xf32>
    %14 = stablehlo.convert %cst_5 : (tensor<3x40xf8E4M3FN>) -> tensor<3x40xf32>
    %15 = stablehlo.add %arg0, %14 : tensor<3x40xf32>
    %16 = stablehlo.convert %cst_6 : (tensor<3x1xf8E4M3FN>) -> tensor<3x1xf32>
    %17 = stablehlo.broadcast_in_dim %16, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %18 = stablehlo.add %arg0, %17 : tensor<3x40xf32>
    %19 = stablehlo.convert %cst_7 : (tensor<3x40xf8E4M3FN>) -> tensor<3x40xf32>
    %20 = stablehlo.add %arg0, %19 : tensor<3x40xf32>
    %21 = stablehlo.convert %c : (tensor<3x40xi4>) -> tensor<3x40xf32>
    %22 = stablehlo.add %arg0, %21 : tensor<3x40xf32>
    %23 = stablehlo.convert %c_8 : (tensor<3x1xi4>) -> tensor<3x1xf32>
    %24 = stablehlo.broadcast_in_dim %23, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %25 = stablehlo.add %arg0, %24 : tensor<3x40xf32>
    %26 = stablehlo.convert %c_9 : (tensor<3x40xi4>) -> tensor<3x40xf32>
    %27 = stablehlo.add %arg0, %26 : tensor<3x40xf32>
    %28 = stablehlo.convert %c_10 : (tensor<3x40xui8>) -> tensor<3x40xf32>
    %29 = stablehlo.add %arg0, %28 : tensor<3x40xf32>
    %30 = stablehlo.convert %c_11 : (tensor<3x1xui8>) -> tensor<3x1xf32>
    %31 = stablehlo.broadcast_in_dim %30, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %32 = stablehlo.add %arg0, %31 : tensor<3x40xf32>
    %33 = stablehlo.convert %c_12 : (tensor<3x40xui8>) -> tensor<3x40xf32>
    %34 = stablehlo.add %arg0, %33 : tensor<3x40xf32>
    %35 = stablehlo.convert %c_13 : (tensor<3x40xi16>) -> tensor<3x40xf32>
    %36 = stablehlo.add %arg0, %35 : tensor<3x40xf32>
    %37 = stablehlo.convert %c_14 : (tensor<3x1xi16>) -> tensor<3x1xf32>
    %38 = stablehlo.broadcast_in_dim %37, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %39 = stablehlo.add %arg0, %38 : tensor<3x40xf32>
    %40 = stablehlo.convert %c_15 : (tensor<3x40xi16>) -> tensor<3x40xf32>
    %41 = stablehlo.add %arg0, %40 : tensor<3x40xf32>
    %42 = stablehlo.convert %c_16 : (tensor<3x40xi1>) -> tensor<3x40xf32>
    %43 = stablehlo.add %arg0, %42 : tensor<3x40xf32>
    %44 = stablehlo.convert %c_17 : (tensor<3x1xi1>) -> tensor<3x1xf32>
    %45 = stablehlo.broadcast_in_dim %44, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %46 = stablehlo.add %arg0, %45 : tensor<3x40xf32>
    %47 = stablehlo.convert %c_18 : (tensor<3x40xi1>) -> tensor<3x40xf32>
    %48 = stablehlo.add %arg0, %47 : tensor<3x40xf32>
    return %1, %4, %6, %8, %11, %13, %15, %18, %20, %22, %25, %27, %29, %32, %34, %36, %39, %41, %43, %46, %48 : tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>, tensor<3x40xf32>
  }
}
