"""Adam without the cost of importing torch's compiler."""

import inspect

import torch


class EagerAdam(torch.optim.Adam):
    """torch's Adam, minus the decorators that hide its bookkeeping from `torch.compile`.

    Their first call imports `torch._dynamo`, which takes longer than a short run of the tuned engine.
    """

    add_param_group = inspect.unwrap(torch.optim.Adam.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Adam.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Adam.load_state_dict)
