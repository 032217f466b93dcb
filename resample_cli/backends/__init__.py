"""The CPU and CUDA back ends behind one small interface, and the choice between them."""
