"""The part of a compiled call that is done with `Value`s.

While the call is traced, each `data` and `grad` holds a stand-in that names a register (`registers.py`).
Ops, backward passes and optimizers (`values.py`), and Python's own arithmetic on those numbers
(`arithmetic.py`), add instructions (`instructions.py`). A replay reads the numbers from outside, runs the
instructions natively (`machine.py`), and stores the results only if every check has held (`exchange.py`).
"""
