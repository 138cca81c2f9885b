module @jit_control attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<5x3xf32>, %arg1: tensor<i32>) -> (tensor<3xf32> {jax.result_info = "result[0]"}, tensor<5x3xf32> {jax.result_info = "result[1]"}, tensor<5x3xf32> {jax.result_info = "result[2]"}, tensor<5x3xf32> {jax.result_info = "result[3]"}, tensor<5x3xf32> {jax.result_info = "result[4]"}, tensor<5x3xf32> {jax.result_info = "result[5]"}, tensor<5x3xf32> {jax.result_info = "result[6]"}, tensor<5x3xf32> {jax.result_info = "result[7]"}, tensor<5x3xf32> {jax.result_info = "result[8]"}) {
    %0 = stablehlo.slice %arg0 [0:1, 0:3] : (tensor<5x3xf32>) -> tensor<1x3xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x3xf32>) -> tensor<3xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<5x3xf32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %3:4 = stablehlo.while(%iterArg = %arg0, %iterArg_12 = %c, %iterArg_13 = %1, %iterArg_14 = %2) : tensor<5x3xf32>, tensor<i32>, tensor<3xf32>, tensor<5x3xf32>
    cond {
      %c_15 = stablehlo.constant dense<5> : tensor<i32>
      %23 = stablehlo.compare LT, %iterArg_12, %c_15, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %23 : tensor<i1>
    } do {
      %23 = func.call @dynamic_index_in_dim(%iterArg, %iterArg_12) : (tensor<5x3xf32>, tensor<i32>) -> tensor<3xf32>
      %24:2 = func.call @closed_call(%iterArg_13, %23) : (tensor<3xf32>, tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
      %25 = func.call @dynamic_update_index_in_dim(%iterArg_14, %24#1, %iterArg_12) : (tensor<5x3xf32>, tensor<3xf32>, tensor<i32>) -> tensor<5x3xf32>
      %c_15 = stablehlo.constant dense<1> : tensor<i32>
      %26 = stablehlo.add %iterArg_12, %c_15 : tensor<i32>
      stablehlo.return %iterArg, %26, %24#0, %25 : tensor<5x3xf32>, tensor<i32>, tensor<3xf32>, tensor<5x3xf32>
    }
    %4 = stablehlo.slice %arg0 [0:1, 0:3] : (tensor<5x3xf32>) -> tensor<1x3xf32>
    %5 = stablehlo.reshape %4 : (tensor<1x3xf32>) -> tensor<3xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<5x3xf32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %7:4 = stablehlo.while(%iterArg = %arg0, %iterArg_12 = %c_1, %iterArg_13 = %5, %iterArg_14 = %6) : tensor<5x3xf32>, tensor<i32>, tensor<3xf32>, tensor<5x3xf32>
    cond {
      %c_15 = stablehlo.constant dense<5> : tensor<i32>
      %23 = stablehlo.compare LT, %iterArg_12, %c_15, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %23 : tensor<i1>
    } do {
      %c_15 = stablehlo.constant dense<5> : tensor<i32>
      %23 = stablehlo.subtract %c_15, %iterArg_12 : tensor<i32>
      %c_16 = stablehlo.constant dense<1> : tensor<i32>
      %24 = stablehlo.subtract %23, %c_16 : tensor<i32>
      %25 = func.call @dynamic_index_in_dim(%iterArg, %24) : (tensor<5x3xf32>, tensor<i32>) -> tensor<3xf32>
      %26:2 = func.call @closed_call(%iterArg_13, %25) : (tensor<3xf32>, tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
      %27 = func.call @dynamic_update_index_in_dim(%iterArg_14, %26#1, %24) : (tensor<5x3xf32>, tensor<3xf32>, tensor<i32>) -> tensor<5x3xf32>
      %c_17 = stablehlo.constant dense<1> : tensor<i32>
      %28 = stablehlo.add %iterArg_12, %c_17 : tensor<i32>
      stablehlo.return %iterArg, %28, %26#0, %27 : tensor<5x3xf32>, tensor<i32>, tensor<3xf32>, tensor<5x3xf32>
    }
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %8:3 = stablehlo.while(%iterArg = %c_2, %iterArg_12 = %arg1, %iterArg_13 = %arg0) : tensor<i32>, tensor<i32>, tensor<5x3xf32>
    cond {
      %23 = stablehlo.compare LT, %iterArg, %iterArg_12, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %23 : tensor<i1>
    } do {
      %c_14 = stablehlo.constant dense<1> : tensor<i32>
      %23 = stablehlo.add %iterArg, %c_14 : tensor<i32>
      %cst_15 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
      %24 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<5x3xf32>
      %25 = stablehlo.multiply %iterArg_13, %24 : tensor<5x3xf32>
      %26 = stablehlo.convert %iterArg : (tensor<i32>) -> tensor<f32>
      %27 = stablehlo.broadcast_in_dim %26, dims = [] : (tensor<f32>) -> tensor<5x3xf32>
      %28 = stablehlo.add %25, %27 : tensor<5x3xf32>
      stablehlo.return %23, %iterArg_12, %28 : tensor<i32>, tensor<i32>, tensor<5x3xf32>
    }
    %9 = stablehlo.while(%iterArg = %arg0) : tensor<5x3xf32>
    cond {
      %cst_12 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %23 = stablehlo.reduce(%iterArg init: %cst_12) applies stablehlo.add across dimensions = [0, 1] : (tensor<5x3xf32>, tensor<f32>) -> tensor<f32>
      %cst_13 = stablehlo.constant dense<1.000000e+02> : tensor<f32>
      %24 = stablehlo.compare LT, %23, %cst_13, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %24 : tensor<i1>
    } do {
      %23 = stablehlo.abs %iterArg : tensor<5x3xf32>
      %cst_12 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
      %24 = stablehlo.broadcast_in_dim %cst_12, dims = [] : (tensor<f32>) -> tensor<5x3xf32>
      %25 = stablehlo.multiply %23, %24 : tensor<5x3xf32>
      stablehlo.return %25 : tensor<5x3xf32>
    }
    %10 = stablehlo.slice %arg0 [0:1, 0:1] : (tensor<5x3xf32>) -> tensor<1x1xf32>
    %11 = stablehlo.reshape %10 : (tensor<1x1xf32>) -> tensor<f32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %12 = stablehlo.compare GT, %11, %cst_3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %13 = stablehlo.convert %12 : (tensor<i1>) -> tensor<i32>
    %14 = "stablehlo.case"(%13) ({
      %23 = stablehlo.cosine %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }, {
      %23 = stablehlo.sine %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }) : (tensor<i32>) -> tensor<5x3xf32>
    %c_4 = stablehlo.constant dense<3> : tensor<i32>
    %15 = stablehlo.subtract %arg1, %c_4 : tensor<i32>
    %c_5 = stablehlo.constant dense<2> : tensor<i32>
    %16 = stablehlo.subtract %arg1, %c_5 : tensor<i32>
    %c_6 = stablehlo.constant dense<0> : tensor<i32>
    %c_7 = stablehlo.constant dense<2> : tensor<i32>
    %17 = stablehlo.clamp %c_6, %15, %c_7 : tensor<i32>
    %18 = "stablehlo.case"(%17) ({
      %23 = stablehlo.sine %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }, {
      %23 = stablehlo.exponential %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }, {
      %23 = stablehlo.negate %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }) : (tensor<i32>) -> tensor<5x3xf32>
    %c_8 = stablehlo.constant dense<0> : tensor<i32>
    %c_9 = stablehlo.constant dense<2> : tensor<i32>
    %19 = stablehlo.clamp %c_8, %16, %c_9 : tensor<i32>
    %20 = "stablehlo.case"(%19) ({
      %23 = stablehlo.sine %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }, {
      %23 = stablehlo.exponential %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }, {
      %23 = stablehlo.negate %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }) : (tensor<i32>) -> tensor<5x3xf32>
    %c_10 = stablehlo.constant dense<0> : tensor<i32>
    %c_11 = stablehlo.constant dense<2> : tensor<i32>
    %21 = stablehlo.clamp %c_10, %arg1, %c_11 : tensor<i32>
    %22 = "stablehlo.case"(%21) ({
      %23 = stablehlo.sine %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }, {
      %23 = stablehlo.exponential %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }, {
      %23 = stablehlo.negate %arg0 : tensor<5x3xf32>
      stablehlo.return %23 : tensor<5x3xf32>
    }) : (tensor<i32>) -> tensor<5x3xf32>
    return %3#2, %3#3, %7#3, %8#2, %9, %14, %18, %20, %22 : tensor<3xf32>, tensor<5x3xf32>, tensor<5x3xf32>, tensor<5x3xf32>, tensor<5x3xf32>, tensor<5x3xf32>, tensor<5x3xf32>, tensor<5x3xf32>, tensor<5x3xf32>
  }
  func.func private @dynamic_index_in_dim(%arg0: tensor<5x3xf32>, %arg1: tensor<i32>) -> tensor<3xf32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, sizes = [1, 3] : (tensor<5x3xf32>, tensor<i32>, tensor<i32>) -> tensor<1x3xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x3xf32>) -> tensor<3xf32>
    return %1 : tensor<3xf32>
  }
  func.func private @closed_call(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
    %0 = stablehlo.add %arg0, %arg1 : tensor<3xf32>
    %1 = stablehlo.tanh %0 : tensor<3xf32>
    %cst = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %3 = stablehlo.multiply %1, %2 : tensor<3xf32>
    return %1, %3 : tensor<3xf32>, tensor<3xf32>
  }
  func.func private @dynamic_update_index_in_dim(%arg0: tensor<5x3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<i32>) -> tensor<5x3xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<3xf32>) -> tensor<1x3xf32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c : (tensor<5x3xf32>, tensor<1x3xf32>, tensor<i32>, tensor<i32>) -> tensor<5x3xf32>
    return %1 : tensor<5x3xf32>
  }
}
