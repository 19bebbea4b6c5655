"""The element types that some supported onnxruntime, from 1.23 to 1.32, has no CPU kernel for.

Targets other than onnxruntime's use this table in place of the installed release's own, so that their exports do not
depend on that release. It covers opsets 13 to 23. float16 is left out, since onnxruntime runs it as float32.
"""

from onnx_ir import DataType

# Types: the operators that lack them, each with its type parameter unless that is T.
_TABLE = """
bfloat16: Abs Add AffineGrid.T1 BatchNormalization BatchNormalization.U BatchNormalization.T1
    BatchNormalization.T2 BlackmanWindow.T2 Ceil DFT.T1 DeformConv DequantizeLinear.T2 DequantizeLinear.T3 Div
    Dropout Dropout.T1 Equal Exp Expand Floor GRU Greater GreaterOrEqual HammingWindow.T2 HannWindow.T2
    IsNaN.T1 LSTM LayerNormalization LayerNormalization.U Less LessOrEqual Log LogSoftmax LpNormalization
    MatMul MaxPool MelWeightMatrix.T3 Mod Mul Neg Pow QLinearMatMul.TS RMSNormalization RMSNormalization.V
    Reciprocal RotaryEmbedding Round STFT.T1 Sigmoid Sin Size Softmax Sqrt Sub Sum Tanh Tile;
bfloat16 double: Acos Acosh Asin Asinh Atan Atanh Attention.T1 Attention.T2 AveragePool Conv ConvTranspose Cos
    Cosh Det Elu Gelu GlobalAveragePool GlobalMaxPool GridSample.T2 HardSigmoid Hardmax InstanceNormalization
    LRN LeakyRelu LpPool MaxUnpool.T1 Mean MeanVarianceNormalization MelWeightMatrix.T2 RNN Selu Sinh Softplus
    Softsign Tan ThresholdedRelu;
bfloat16 int16 uint16 uint32 uint64: ArgMax ArgMin;
bfloat16 double int16 int32 int64 int8 uint16 uint32 uint64 uint8: Attention.U Erf;
uint16: BitShift;
bfloat16 int16 uint16: Clip Pad;
bfloat16 bool double int16 int32 int64 int8 uint16 uint32 uint64 uint8: Col2Im GridSample.T1;
int8: ConvInteger.T1 ConvInteger.T2;
bfloat16 uint32 uint64: CumSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare;
bfloat16 bool int16 int32 int64 int8 uint16 uint32 uint64: DepthToSpace;
int16 int8 uint16 uint32 uint64 uint8: Einsum SplitToSequence TopK;
bfloat16 bool int16 int8 uint16 uint32 uint8: EyeLike.T1 EyeLike.T2;
bfloat16 int32 int64 uint32 uint64: Gemm;
double: GlobalLpPool MaxRoiPool Multinomial.T1;
bfloat16 int16 int8 uint16 uint8: Max Min;
bfloat16 double int16 int8 uint16 uint32 uint64: NonZero;
double int16 int8 uint16 uint32 uint64 uint8: OneHot.T1 OneHot.T2;
bool double int16 int8 uint16 uint32 uint64 uint8: OneHot.T3;
bfloat16 double int32 int64 uint32 uint64: PRelu;
bfloat16 int16 int8 uint16 uint32 uint64 uint8: Pow.T1;
bfloat16 int32: QuantizeLinear.T1;
bfloat16 float int32: QuantizeLinear.T2;
bfloat16 int16 int64: Relu;
bfloat16 bool double int16 int64 uint16 uint32 uint64: Resize.T1;
bfloat16 bool int16 int32 int64 int8 uint16 uint32 uint64 uint8: SpaceToDepth;
bfloat16 int16 int32 int8 uint16 uint32 uint64 uint8: Trilu;
bool int16 int32 uint16 uint32 uint64 uint8: Unique;
bfloat16 bool int16 int8 uint16 uint32 uint64: Where;
"""

MISSING = {
    (name if "." in name else f"{name}.T"): frozenset(DataType[each] for each in types.upper().split())
    for types, _, names in (row.partition(":") for row in _TABLE.split(";"))
    for name in names.split()
}
