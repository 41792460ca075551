"""Every tuning number of the matrix and convolution kernels. They change the speed and the last bits."""

from autograd.kernels.vectors.simd import REGISTERS

# The register tiles. For each width in vectors, the heights in rows: the first fills most of the registers
# with sums, and the others finish ragged ends.
TILE_ROWS = {4: (6, 4, 2), 3: (8, 4), 2: (8, 4), 1: (8, 4)} if REGISTERS == 32 else {2: (6, 4, 2), 1: (8, 4)}
LANEWISE_TILE_ROWS = {4: (4,), 3: (4,), 2: (4,), 1: (8,)} if REGISTERS == 32 else {2: (4,), 1: (8,)}
MAX_VECTORS = max(TILE_ROWS)

# Blocks. A panel of MAX_DEPTH rows and the tables of offsets lie on the stack.
MAX_ROWS = 768  # for one packed panel
MAX_DEPTH = 256  # of a panel
MAX_SUMMED_BLOCKS = 128  # more blocks than this go to separate partial sums, which bounds the rounding error
UNPACKED_ROWS, UNPACKED_NARROW_ROWS = 12, 48  # up to these, the right operand is read where it lies
DOT_ROWS, DOT_DEPTH = 4, 32  # dot products suit up to this many rows, with this much depth for each
REREAD_PANELS = 24  # when a left operand is worth transposing; see `products.py`
COPY_TASK_ELEMENTS = 8192
CHUNK_BYTES = 256 << 10  # of an operand that a task pads for itself, or reads several times
MOST_PADDING = 4  # a padded copy may be this many times the size of the images and their windows
WINOGRAD_ROWS = 18, 36, 72  # the most in a task; the cost model picks
WINOGRAD_DEPTHS = 32, 64, 256  # the most in a block
SHARING_ITEMS = 16  # in a task that transforms a shared operand
MAX_SHARED_BYTES = 48 << 20  # of an operand that is transformed once for all of Winograd's tasks
MENDING_TASKS = 4  # for each thread
REDONE_ROWS, REDONE_DEPTH = 384, 128  # in a block of Winograd's outputs that are summed again

# The cost model, in cycles of one core. A vector is whatever fills a register.
FMA = {4: 0.5, 3: 0.51, 2: 0.54, 1: 0.7}  # for each multiply-add of vectors, by the tile's width
TILE_STORE = 1.5  # for each vector of sums that a tile writes
TILE_ROW = 1.5  # for each row of a tile
TILE_CALL = 90  # for each panel
TABLE_ENTRY = 0.4  # for each offset
PACK, PACK_TRANSPOSED, PACK_GATHERED = 3.0, 5.0, 20.0  # for each vector
FAR_VECTOR = 5.0  # to move a vector to or from beyond a core's own cache
NUMPY = 1.0  # for each element of a pass that NumPy makes
COLD_VECTOR = 18.0  # to write a vector to a buffer that is in no cache, and read it back
TASK = 400  # to start one
LAUNCH = 15_000  # a kernel call and the Python around it
CACHE_BYTES = 800 << 10  # what a task may count on in a core's own cache
CHUNKING_GAIN = 1.04  # from reading the operands of a long sum once, in order
WINOGRAD_BYTES = 1600 << 10  # of a task's planes, beyond which fetching them again starts to cost
TRANSFORM = 5.5  # for each vector in Winograd's domain that a transform writes or reads
