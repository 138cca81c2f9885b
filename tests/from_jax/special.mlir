module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<9xf32>) -> (tensor<9xf32> {jax.result_info = "result[0]"}, tensor<9xf32> {jax.result_info = "result[1]"}, tensor<9xf32> {jax.result_info = "result[2]"}, tensor<9xf32> {jax.result_info = "result[3]"}, tensor<9xf32> {jax.result_info = "result[4]"}, tensor<9xf32> {jax.result_info = "result[5]"}, tensor<9xf32> {jax.result_info = "result[6]"}, tensor<9xf32> {jax.result_info = "result[7]"}, tensor<9xf32> {jax.result_info = "result[8]"}, tensor<9xf32> {jax.result_info = "result[9]"}, tensor<9xf32> {jax.result_info = "result[10]"}) {
    %cst = stablehlo.constant dense<[-59.9633484, 98.0010757, -56.6762848, 13.9312611, -1.23916578]> : tensor<5xf32>
    %cst_0 = stablehlo.constant dense<[1.000000e+00, 1.95448864, 4.67627907, 86.3602447, -225.462692, 200.260208, -82.0372238, 15.9056225, -1.18331623]> : tensor<9xf32>
    %cst_1 = stablehlo.constant dense<[3.23774886, 6.91522884, 3.93881035, 1.33303463, 0.201485395, 0.0123716639, 3.01581546E-4, 2.65806966E-6, 6.23974561E-9]> : tensor<9xf32>
    %cst_2 = stablehlo.constant dense<[1.000000e+00, 6.02427053, 3.67983556, 1.37702096, 2.162370e-01, 1.342040e-02, 3.28014459E-4, 2.89247873E-6, 6.79019418E-9]> : tensor<9xf32>
    %cst_3 = stablehlo.constant dense<[4.05544901, 31.5251102, 57.1628189, 44.0805092, 14.6849566, 2.18663311, -0.140256077, -0.035042461, -8.57456762E-4]> : tensor<9xf32>
    %cst_4 = stablehlo.constant dense<[1.000000e+00, 15.7799883, 45.3907623, 41.3172035, 15.0425386, 2.5046494, -0.142182916, -0.0380806401, -9.33259492E-4]> : tensor<9xf32>
    %0 = chlo.erf %arg0 : tensor<9xf32> -> tensor<9xf32>
    %1 = chlo.erfc %arg0 : tensor<9xf32> -> tensor<9xf32>
    %2 = chlo.erf_inv %arg0 : tensor<9xf32> -> tensor<9xf32>
    %cst_5 = stablehlo.constant dense<0.707106769> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst_5, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %4 = stablehlo.multiply %arg0, %3 : tensor<9xf32>
    %5 = stablehlo.abs %4 : tensor<9xf32>
    %cst_6 = stablehlo.constant dense<0.707106769> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst_6, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %7 = stablehlo.compare LT, %5, %6, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %8 = chlo.erf %4 : tensor<9xf32> -> tensor<9xf32>
    %cst_7 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %9 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %10 = stablehlo.add %9, %8 : tensor<9xf32>
    %cst_8 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %11 = stablehlo.broadcast_in_dim %cst_8, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %12 = stablehlo.compare GT, %4, %11, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %13 = chlo.erfc %5 : tensor<9xf32> -> tensor<9xf32>
    %cst_9 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst_9, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %15 = stablehlo.subtract %14, %13 : tensor<9xf32>
    %16 = chlo.erfc %5 : tensor<9xf32> -> tensor<9xf32>
    %17 = stablehlo.select %12, %15, %16 : tensor<9xi1>, tensor<9xf32>
    %18 = stablehlo.select %7, %10, %17 : tensor<9xi1>, tensor<9xf32>
    %cst_10 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %19 = stablehlo.broadcast_in_dim %cst_10, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %20 = stablehlo.multiply %19, %18 : tensor<9xf32>
    %cst_11 = stablehlo.constant dense<0.864664733> : tensor<f32>
    %21 = stablehlo.broadcast_in_dim %cst_11, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %22 = stablehlo.compare GT, %arg0, %21, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %cst_12 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %23 = stablehlo.broadcast_in_dim %cst_12, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %24 = stablehlo.subtract %23, %arg0 : tensor<9xf32>
    %25 = call @_where(%22, %24, %arg0) : (tensor<9xi1>, tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %cst_13 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %26 = stablehlo.broadcast_in_dim %cst_13, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %27 = stablehlo.compare EQ, %25, %26, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %cst_14 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %28 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %29 = call @_where(%27, %28, %25) : (tensor<9xi1>, tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %cst_15 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %30 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %31 = stablehlo.subtract %29, %30 : tensor<9xf32>
    %32 = chlo.square %31 : tensor<9xf32> -> tensor<9xf32>
    %33 = stablehlo.multiply %31, %32 : tensor<9xf32>
    %34 = call @polyval(%cst, %32) : (tensor<5xf32>, tensor<9xf32>) -> tensor<9xf32>
    %35 = call @polyval_0(%cst_0, %32) : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %36 = stablehlo.divide %34, %35 : tensor<9xf32>
    %37 = stablehlo.multiply %33, %36 : tensor<9xf32>
    %38 = stablehlo.add %31, %37 : tensor<9xf32>
    %cst_16 = stablehlo.constant dense<-2.50662827> : tensor<f32>
    %39 = stablehlo.broadcast_in_dim %cst_16, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %40 = stablehlo.multiply %38, %39 : tensor<9xf32>
    %41 = stablehlo.log %29 : tensor<9xf32>
    %cst_17 = stablehlo.constant dense<-2.000000e+00> : tensor<f32>
    %42 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %43 = stablehlo.multiply %42, %41 : tensor<9xf32>
    %44 = stablehlo.sqrt %43 : tensor<9xf32>
    %45 = stablehlo.log %44 : tensor<9xf32>
    %46 = stablehlo.divide %45, %44 : tensor<9xf32>
    %47 = stablehlo.subtract %44, %46 : tensor<9xf32>
    %cst_18 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %48 = stablehlo.broadcast_in_dim %cst_18, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %49 = stablehlo.divide %48, %44 : tensor<9xf32>
    %50 = call @polyval_0(%cst_1, %49) : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %cst_19 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %51 = stablehlo.broadcast_in_dim %cst_19, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %52 = stablehlo.divide %51, %44 : tensor<9xf32>
    %53 = call @polyval_0(%cst_2, %52) : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %54 = stablehlo.divide %50, %53 : tensor<9xf32>
    %55 = stablehlo.divide %54, %44 : tensor<9xf32>
    %cst_20 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %56 = stablehlo.broadcast_in_dim %cst_20, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %57 = stablehlo.divide %56, %44 : tensor<9xf32>
    %58 = call @polyval_0(%cst_3, %57) : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %cst_21 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %59 = stablehlo.broadcast_in_dim %cst_21, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %60 = stablehlo.divide %59, %44 : tensor<9xf32>
    %61 = call @polyval_0(%cst_4, %60) : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %62 = stablehlo.divide %58, %61 : tensor<9xf32>
    %63 = stablehlo.divide %62, %44 : tensor<9xf32>
    %64 = stablehlo.subtract %47, %55 : tensor<9xf32>
    %65 = stablehlo.subtract %47, %63 : tensor<9xf32>
    %cst_22 = stablehlo.constant dense<0.135335281> : tensor<f32>
    %66 = stablehlo.broadcast_in_dim %cst_22, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %67 = stablehlo.compare GT, %29, %66, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %cst_23 = stablehlo.constant dense<8.000000e+00> : tensor<f32>
    %68 = stablehlo.broadcast_in_dim %cst_23, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %69 = stablehlo.compare GE, %44, %68, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %70 = call @_where(%69, %64, %65) : (tensor<9xi1>, tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %71 = call @_where(%67, %40, %70) : (tensor<9xi1>, tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %cst_24 = stablehlo.constant dense<0.864664733> : tensor<f32>
    %72 = stablehlo.broadcast_in_dim %cst_24, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %73 = stablehlo.compare GT, %arg0, %72, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %74 = stablehlo.negate %71 : tensor<9xf32>
    %75 = call @_where(%73, %71, %74) : (tensor<9xi1>, tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %cst_25 = stablehlo.constant dense<0x7F800000> : tensor<f32>
    %76 = stablehlo.broadcast_in_dim %cst_25, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %cst_26 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %77 = stablehlo.broadcast_in_dim %cst_26, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %78 = stablehlo.compare EQ, %arg0, %77, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %79 = stablehlo.negate %76 : tensor<9xf32>
    %cst_27 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %80 = stablehlo.broadcast_in_dim %cst_27, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %81 = stablehlo.compare EQ, %arg0, %80, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %82 = call @_where(%81, %76, %75) : (tensor<9xi1>, tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %83 = call @_where(%78, %79, %82) : (tensor<9xi1>, tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
    %84 = chlo.lgamma %arg0 : tensor<9xf32> -> tensor<9xf32>
    %85 = chlo.digamma %arg0 : tensor<9xf32> -> tensor<9xf32>
    %86 = stablehlo.abs %arg0 : tensor<9xf32>
    %cst_28 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %87 = stablehlo.broadcast_in_dim %cst_28, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %cst_29 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %88 = stablehlo.broadcast_in_dim %cst_29, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %cst_30 = stablehlo.constant dense<3.200000e+01> : tensor<f32>
    %89 = stablehlo.broadcast_in_dim %cst_30, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %90 = stablehlo.multiply %87, %86 : tensor<9xf32>
    %91 = stablehlo.subtract %90, %88 : tensor<9xf32>
    %cst_31 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %92 = stablehlo.broadcast_in_dim %cst_31, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %cst_32 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %93 = stablehlo.broadcast_in_dim %cst_32, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %cst_33 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %94 = stablehlo.broadcast_in_dim %cst_33, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %95 = stablehlo.multiply %91, %92 : tensor<9xf32>
    %96 = stablehlo.subtract %95, %93 : tensor<9xf32>
    %cst_34 = stablehlo.constant dense<-1.30002498E-8> : tensor<f32>
    %97 = stablehlo.broadcast_in_dim %cst_34, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %98 = stablehlo.add %96, %97 : tensor<9xf32>
    %99 = stablehlo.multiply %91, %98 : tensor<9xf32>
    %100 = stablehlo.subtract %99, %92 : tensor<9xf32>
    %cst_35 = stablehlo.constant dense<6.04699508E-8> : tensor<f32>
    %101 = stablehlo.broadcast_in_dim %cst_35, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %102 = stablehlo.add %100, %101 : tensor<9xf32>
    %103 = stablehlo.multiply %91, %102 : tensor<9xf32>
    %104 = stablehlo.subtract %103, %98 : tensor<9xf32>
    %cst_36 = stablehlo.constant dense<-2.67079372E-7> : tensor<f32>
    %105 = stablehlo.broadcast_in_dim %cst_36, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %106 = stablehlo.add %104, %105 : tensor<9xf32>
    %107 = stablehlo.multiply %91, %106 : tensor<9xf32>
    %108 = stablehlo.subtract %107, %102 : tensor<9xf32>
    %cst_37 = stablehlo.constant dense<1.11738757E-6> : tensor<f32>
    %109 = stablehlo.broadcast_in_dim %cst_37, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %110 = stablehlo.add %108, %109 : tensor<9xf32>
    %111 = stablehlo.multiply %91, %110 : tensor<9xf32>
    %112 = stablehlo.subtract %111, %106 : tensor<9xf32>
    %cst_38 = stablehlo.constant dense<-4.41673819E-6> : tensor<f32>
    %113 = stablehlo.broadcast_in_dim %cst_38, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %114 = stablehlo.add %112, %113 : tensor<9xf32>
    %115 = stablehlo.multiply %91, %114 : tensor<9xf32>
    %116 = stablehlo.subtract %115, %110 : tensor<9xf32>
    %cst_39 = stablehlo.constant dense<1.64484482E-5> : tensor<f32>
    %117 = stablehlo.broadcast_in_dim %cst_39, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %118 = stablehlo.add %116, %117 : tensor<9xf32>
    %119 = stablehlo.multiply %91, %118 : tensor<9xf32>
    %120 = stablehlo.subtract %119, %114 : tensor<9xf32>
    %cst_40 = stablehlo.constant dense<-5.75419508E-5> : tensor<f32>
    %121 = stablehlo.broadcast_in_dim %cst_40, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %122 = stablehlo.add %120, %121 : tensor<9xf32>
    %123 = stablehlo.multiply %91, %122 : tensor<9xf32>
    %124 = stablehlo.subtract %123, %118 : tensor<9xf32>
    %cst_41 = stablehlo.constant dense<1.88502891E-4> : tensor<f32>
    %125 = stablehlo.broadcast_in_dim %cst_41, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %126 = stablehlo.add %124, %125 : tensor<9xf32>
    %127 = stablehlo.multiply %91, %126 : tensor<9xf32>
    %128 = stablehlo.subtract %127, %122 : tensor<9xf32>
    %cst_42 = stablehlo.constant dense<-5.76375576E-4> : tensor<f32>
    %129 = stablehlo.broadcast_in_dim %cst_42, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %130 = stablehlo.add %128, %129 : tensor<9xf32>
    %131 = stablehlo.multiply %91, %130 : tensor<9xf32>
    %132 = stablehlo.subtract %131, %126 : tensor<9xf32>
    %cst_43 = stablehlo.constant dense<0.00163947558> : tensor<f32>
    %133 = stablehlo.broadcast_in_dim %cst_43, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %134 = stablehlo.add %132, %133 : tensor<9xf32>
    %135 = stablehlo.multiply %91, %134 : tensor<9xf32>
    %136 = stablehlo.subtract %135, %130 : tensor<9xf32>
    %cst_44 = stablehlo.constant dense<-4.324310e-03> : tensor<f32>
    %137 = stablehlo.broadcast_in_dim %cst_44, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %138 = stablehlo.add %136, %137 : tensor<9xf32>
    %139 = stablehlo.multiply %91, %138 : tensor<9xf32>
    %140 = stablehlo.subtract %139, %134 : tensor<9xf32>
    %cst_45 = stablehlo.constant dense<0.0105464607> : tensor<f32>
    %141 = stablehlo.broadcast_in_dim %cst_45, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %142 = stablehlo.add %140, %141 : tensor<9xf32>
    %143 = stablehlo.multiply %91, %142 : tensor<9xf32>
    %144 = stablehlo.subtract %143, %138 : tensor<9xf32>
    %cst_46 = stablehlo.constant dense<-0.0237374157> : tensor<f32>
    %145 = stablehlo.broadcast_in_dim %cst_46, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %146 = stablehlo.add %144, %145 : tensor<9xf32>
    %147 = stablehlo.multiply %91, %146 : tensor<9xf32>
    %148 = stablehlo.subtract %147, %142 : tensor<9xf32>
    %cst_47 = stablehlo.constant dense<0.0493052825> : tensor<f32>
    %149 = stablehlo.broadcast_in_dim %cst_47, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %150 = stablehlo.add %148, %149 : tensor<9xf32>
    %151 = stablehlo.multiply %91, %150 : tensor<9xf32>
    %152 = stablehlo.subtract %151, %146 : tensor<9xf32>
    %cst_48 = stablehlo.constant dense<-9.490110e-02> : tensor<f32>
    %153 = stablehlo.broadcast_in_dim %cst_48, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %154 = stablehlo.add %152, %153 : tensor<9xf32>
    %155 = stablehlo.multiply %91, %154 : tensor<9xf32>
    %156 = stablehlo.subtract %155, %150 : tensor<9xf32>
    %cst_49 = stablehlo.constant dense<0.171620905> : tensor<f32>
    %157 = stablehlo.broadcast_in_dim %cst_49, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %158 = stablehlo.add %156, %157 : tensor<9xf32>
    %159 = stablehlo.multiply %91, %158 : tensor<9xf32>
    %160 = stablehlo.subtract %159, %154 : tensor<9xf32>
    %cst_50 = stablehlo.constant dense<-0.304682672> : tensor<f32>
    %161 = stablehlo.broadcast_in_dim %cst_50, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %162 = stablehlo.add %160, %161 : tensor<9xf32>
    %163 = stablehlo.multiply %91, %162 : tensor<9xf32>
    %164 = stablehlo.subtract %163, %158 : tensor<9xf32>
    %cst_51 = stablehlo.constant dense<0.676795303> : tensor<f32>
    %165 = stablehlo.broadcast_in_dim %cst_51, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %166 = stablehlo.add %164, %165 : tensor<9xf32>
    %167 = stablehlo.subtract %166, %158 : tensor<9xf32>
    %cst_52 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %168 = stablehlo.broadcast_in_dim %cst_52, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %169 = stablehlo.multiply %168, %167 : tensor<9xf32>
    %170 = stablehlo.divide %89, %86 : tensor<9xf32>
    %171 = stablehlo.subtract %170, %88 : tensor<9xf32>
    %cst_53 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %172 = stablehlo.broadcast_in_dim %cst_53, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %cst_54 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %173 = stablehlo.broadcast_in_dim %cst_54, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %cst_55 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %174 = stablehlo.broadcast_in_dim %cst_55, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %175 = stablehlo.multiply %171, %172 : tensor<9xf32>
    %176 = stablehlo.subtract %175, %173 : tensor<9xf32>
    %cst_56 = stablehlo.constant dense<3.39623196E-9> : tensor<f32>
    %177 = stablehlo.broadcast_in_dim %cst_56, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %178 = stablehlo.add %176, %177 : tensor<9xf32>
    %179 = stablehlo.multiply %171, %178 : tensor<9xf32>
    %180 = stablehlo.subtract %179, %172 : tensor<9xf32>
    %cst_57 = stablehlo.constant dense<2.26666899E-8> : tensor<f32>
    %181 = stablehlo.broadcast_in_dim %cst_57, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %182 = stablehlo.add %180, %181 : tensor<9xf32>
    %183 = stablehlo.multiply %171, %182 : tensor<9xf32>
    %184 = stablehlo.subtract %183, %178 : tensor<9xf32>
    %cst_58 = stablehlo.constant dense<2.04891862E-7> : tensor<f32>
    %185 = stablehlo.broadcast_in_dim %cst_58, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %186 = stablehlo.add %184, %185 : tensor<9xf32>
    %187 = stablehlo.multiply %171, %186 : tensor<9xf32>
    %188 = stablehlo.subtract %187, %182 : tensor<9xf32>
    %cst_59 = stablehlo.constant dense<2.89137051E-6> : tensor<f32>
    %189 = stablehlo.broadcast_in_dim %cst_59, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %190 = stablehlo.add %188, %189 : tensor<9xf32>
    %191 = stablehlo.multiply %171, %190 : tensor<9xf32>
    %192 = stablehlo.subtract %191, %186 : tensor<9xf32>
    %cst_60 = stablehlo.constant dense<6.88975852E-5> : tensor<f32>
    %193 = stablehlo.broadcast_in_dim %cst_60, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %194 = stablehlo.add %192, %193 : tensor<9xf32>
    %195 = stablehlo.multiply %171, %194 : tensor<9xf32>
    %196 = stablehlo.subtract %195, %190 : tensor<9xf32>
    %cst_61 = stablehlo.constant dense<0.00336911646> : tensor<f32>
    %197 = stablehlo.broadcast_in_dim %cst_61, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %198 = stablehlo.add %196, %197 : tensor<9xf32>
    %199 = stablehlo.multiply %171, %198 : tensor<9xf32>
    %200 = stablehlo.subtract %199, %194 : tensor<9xf32>
    %cst_62 = stablehlo.constant dense<0.804490387> : tensor<f32>
    %201 = stablehlo.broadcast_in_dim %cst_62, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %202 = stablehlo.add %200, %201 : tensor<9xf32>
    %203 = stablehlo.subtract %202, %194 : tensor<9xf32>
    %cst_63 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %204 = stablehlo.broadcast_in_dim %cst_63, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %205 = stablehlo.multiply %204, %203 : tensor<9xf32>
    %206 = stablehlo.sqrt %86 : tensor<9xf32>
    %207 = stablehlo.divide %205, %206 : tensor<9xf32>
    %cst_64 = stablehlo.constant dense<8.000000e+00> : tensor<f32>
    %208 = stablehlo.broadcast_in_dim %cst_64, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %209 = stablehlo.compare LE, %86, %208, FLOAT : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xi1>
    %210 = stablehlo.select %209, %169, %207 : tensor<9xi1>, tensor<9xf32>
    %211 = chlo.bessel_i1e %arg0 : tensor<9xf32> -> tensor<9xf32>
    %cst_65 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %212 = stablehlo.convert %cst_65 : tensor<f32>
    %213 = stablehlo.broadcast_in_dim %212, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %214 = chlo.zeta %213, %arg0 : tensor<9xf32>, tensor<9xf32> -> tensor<9xf32>
    %cst_66 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %215 = stablehlo.broadcast_in_dim %cst_66, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %216 = chlo.polygamma %215, %arg0 : tensor<9xf32>, tensor<9xf32> -> tensor<9xf32>
    return %0, %1, %2, %20, %83, %84, %85, %210, %211, %214, %216 : tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>
  }
  func.func private @_where(%arg0: tensor<9xi1>, %arg1: tensor<9xf32>, %arg2: tensor<9xf32>) -> tensor<9xf32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<9xi1>, tensor<9xf32>
    return %0 : tensor<9xf32>
  }
  func.func private @polyval(%arg0: tensor<5xf32>, %arg1: tensor<9xf32>) -> tensor<9xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %1 = stablehlo.slice %arg0 [0:0] : (tensor<5xf32>) -> tensor<0xf32>
    %2 = stablehlo.slice %arg0 [0:5] : (tensor<5xf32>) -> tensor<5xf32>
    %3 = stablehlo.slice %2 [0:1] : (tensor<5xf32>) -> tensor<1xf32>
    %4 = stablehlo.reshape %3 : (tensor<1xf32>) -> tensor<f32>
    %5 = call @closed_call(%arg1, %0, %4) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %6 = stablehlo.slice %2 [1:2] : (tensor<5xf32>) -> tensor<1xf32>
    %7 = stablehlo.reshape %6 : (tensor<1xf32>) -> tensor<f32>
    %8 = call @closed_call(%arg1, %5, %7) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %9 = stablehlo.slice %2 [2:3] : (tensor<5xf32>) -> tensor<1xf32>
    %10 = stablehlo.reshape %9 : (tensor<1xf32>) -> tensor<f32>
    %11 = call @closed_call(%arg1, %8, %10) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %12 = stablehlo.slice %2 [3:4] : (tensor<5xf32>) -> tensor<1xf32>
    %13 = stablehlo.reshape %12 : (tensor<1xf32>) -> tensor<f32>
    %14 = call @closed_call(%arg1, %11, %13) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %15 = stablehlo.slice %2 [4:5] : (tensor<5xf32>) -> tensor<1xf32>
    %16 = stablehlo.reshape %15 : (tensor<1xf32>) -> tensor<f32>
    %17 = call @closed_call(%arg1, %14, %16) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    return %17 : tensor<9xf32>
  }
  func.func private @closed_call(%arg0: tensor<9xf32>, %arg1: tensor<9xf32>, %arg2: tensor<f32>) -> tensor<9xf32> {
    %0 = stablehlo.multiply %arg1, %arg0 : tensor<9xf32>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %2 = stablehlo.add %0, %1 : tensor<9xf32>
    return %2 : tensor<9xf32>
  }
  func.func private @polyval_0(%arg0: tensor<9xf32>, %arg1: tensor<9xf32>) -> tensor<9xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %1 = stablehlo.slice %arg0 [0:0] : (tensor<9xf32>) -> tensor<0xf32>
    %2 = stablehlo.slice %arg0 [0:9] : (tensor<9xf32>) -> tensor<9xf32>
    %3 = stablehlo.slice %2 [0:1] : (tensor<9xf32>) -> tensor<1xf32>
    %4 = stablehlo.reshape %3 : (tensor<1xf32>) -> tensor<f32>
    %5 = call @closed_call_1(%arg1, %0, %4) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %6 = stablehlo.slice %2 [1:2] : (tensor<9xf32>) -> tensor<1xf32>
    %7 = stablehlo.reshape %6 : (tensor<1xf32>) -> tensor<f32>
    %8 = call @closed_call_1(%arg1, %5, %7) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %9 = stablehlo.slice %2 [2:3] : (tensor<9xf32>) -> tensor<1xf32>
    %10 = stablehlo.reshape %9 : (tensor<1xf32>) -> tensor<f32>
    %11 = call @closed_call_1(%arg1, %8, %10) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %12 = stablehlo.slice %2 [3:4] : (tensor<9xf32>) -> tensor<1xf32>
    %13 = stablehlo.reshape %12 : (tensor<1xf32>) -> tensor<f32>
    %14 = call @closed_call_1(%arg1, %11, %13) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %15 = stablehlo.slice %2 [4:5] : (tensor<9xf32>) -> tensor<1xf32>
    %16 = stablehlo.reshape %15 : (tensor<1xf32>) -> tensor<f32>
    %17 = call @closed_call_1(%arg1, %14, %16) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %18 = stablehlo.slice %2 [5:6] : (tensor<9xf32>) -> tensor<1xf32>
    %19 = stablehlo.reshape %18 : (tensor<1xf32>) -> tensor<f32>
    %20 = call @closed_call_1(%arg1, %17, %19) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %21 = stablehlo.slice %2 [6:7] : (tensor<9xf32>) -> tensor<1xf32>
    %22 = stablehlo.reshape %21 : (tensor<1xf32>) -> tensor<f32>
    %23 = call @closed_call_1(%arg1, %20, %22) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %24 = stablehlo.slice %2 [7:8] : (tensor<9xf32>) -> tensor<1xf32>
    %25 = stablehlo.reshape %24 : (tensor<1xf32>) -> tensor<f32>
    %26 = call @closed_call_1(%arg1, %23, %25) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    %27 = stablehlo.slice %2 [8:9] : (tensor<9xf32>) -> tensor<1xf32>
    %28 = stablehlo.reshape %27 : (tensor<1xf32>) -> tensor<f32>
    %29 = call @closed_call_1(%arg1, %26, %28) : (tensor<9xf32>, tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
    return %29 : tensor<9xf32>
  }
  func.func private @closed_call_1(%arg0: tensor<9xf32>, %arg1: tensor<9xf32>, %arg2: tensor<f32>) -> tensor<9xf32> {
    %0 = stablehlo.multiply %arg1, %arg0 : tensor<9xf32>
    %1 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<f32>) -> tensor<9xf32>
    %2 = stablehlo.add %0, %1 : tensor<9xf32>
    return %2 : tensor<9xf32>
  }
}
