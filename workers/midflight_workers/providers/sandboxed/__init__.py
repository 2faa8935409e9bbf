"""How each kind of program is pointed at a sandbox's gateway, in place of its key.

Each module's `through_gateway` takes the launch that the program would have had without a
sandbox, and returns the definition to use inside. It blocks.
"""
