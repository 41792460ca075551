"""What reading and writing PyTorch's format have in common.

A file holds a pickle, in which each tensor is a call that takes a view of a storage, and then the storages'
bytes. Since PyTorch 1.6 those are the records of a zip archive. Before, they simply followed one another.
"""

# The older format starts with these two, each as a pickle.
MAGIC_NUMBER, STREAM_VERSION = 0x1950A86A20F9469CFC6C, 1001

# Our own record: the state again, with dicts, lists and tuples in place of their subclasses.
PLAIN_PICKLE = "plain.pkl"

# By the dtype's name, which is the same in PyTorch and in NumPy with ml_dtypes.
STORAGE_CLASSES = {
    "float64": "DoubleStorage",
    "float32": "FloatStorage",
    "float16": "HalfStorage",
    "bfloat16": "BFloat16Storage",
    "int64": "LongStorage",
    "int32": "IntStorage",
    "int16": "ShortStorage",
    "int8": "CharStorage",
    "uint8": "ByteStorage",
    "bool": "BoolStorage",
    "complex128": "ComplexDoubleStorage",
    "complex64": "ComplexFloatStorage",
}
# These lie in a storage of bytes, and the tensor says what they are.
UNTYPED = "uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"

PARAMETER = "nn.parameter.Parameter"  # by name, as in any pickle: the engine does not import the layers
