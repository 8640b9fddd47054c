"""The search: one Optuna study over whole stacks, and the delivery of its winner.

Start with `run`, which wires the parts together, and `loop`, which asks and tells.

- What to try: `sampler`, with `draws`, `candidates`, `parameters`, `study` and `ranking`.
- When: `schedule`, with `costs` and `serving`.
- What is delivered: `delivery`, with `final_stack`, `final_fits` and `estimate`.
"""
