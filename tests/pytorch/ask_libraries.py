"""Prints, as JSON, what the real libraries do with the values that are given as JSON.

A CPU stands in for a GPU. Lightning and Accelerate then refuse float16, or turn it into bfloat16,
so their choice of precision is asked for with the device's type changed.
"""

import json
import sys
import tempfile
from unittest.mock import PropertyMock, patch

import accelerate
import lightning
import peft
import torch
import transformers
from accelerate.state import AcceleratorState
from lightning.fabric.connector import _Connector
from lightning.fabric.plugins import MixedPrecision


def name(dtype):
    return str(dtype).removeprefix("torch.")


def of_lightning(value):
    connector = _Connector(accelerator="cpu")
    connector._accelerator_flag = "cuda"
    connector._precision_input = lightning.fabric.connector._convert_precision_to_unified_args(
        value
    )
    connector._precision_instance = None
    plugin = connector._check_and_init_precision()
    scales = getattr(plugin, "scaler", None) is not None
    return name(plugin._desired_input_dtype), isinstance(plugin, MixedPrecision), scales


def of_accelerate(value):
    AcceleratorState._reset_state(True)
    with patch.object(
        accelerate.Accelerator, "device", PropertyMock(return_value=torch.device("cuda"))
    ):
        made = accelerate.Accelerator(mixed_precision=value)
    return (
        {"fp16": "float16", "bf16": "bfloat16"}[made.mixed_precision],
        made.native_amp,
        made.scaler is not None,
    )


def through(prepare):
    """The dtypes of a prepared model's weights, of its work and of its output."""
    model, seen = torch.nn.Sequential(torch.nn.Linear(4, 4)), []
    model[0].register_forward_hook(lambda module, given, result: seen.append(result.dtype))
    output = prepare(model)(torch.ones(4))
    return [name(dtype) for dtype in (model[0].weight.dtype, seen[0], output.dtype)]


def under_accelerate():
    AcceleratorState._reset_state(True)
    made = accelerate.Accelerator(mixed_precision="fp16", cpu=True)
    made.native_amp, made.scaler = True, torch.amp.GradScaler("cpu", 8.0)
    model = torch.nn.Linear(1, 1, bias=False)
    made.prepare(torch.optim.SGD(model.parameters()))
    made.backward(model.weight.sum())
    return model.weight.grad.item(), made.clip_grad_norm_(model.parameters(), 99).item()


def under_fabric():
    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", 8.0))
    made, plain = lightning.Fabric(accelerator="cpu", plugins=plugin), torch.nn.Linear(1, 1, False)
    model, optimizer = made.setup(plain, torch.optim.SGD(plain.parameters()))
    made.backward(model(torch.ones(1)).sum())
    return plain.weight.grad.item(), made.clip_gradients(model, optimizer, max_norm=99).item()


def loaded():
    """The dtypes of the trained weights: as loaded, with `add_adapter`, and with PEFT's model."""
    config = transformers.GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1)
    adapters = peft.LoraConfig(r=1, target_modules=["c_attn"])
    with tempfile.TemporaryDirectory() as folder:
        transformers.GPT2Model(config).save_pretrained(folder)
        whole, added, wrapped = (
            transformers.AutoModel.from_pretrained(folder, **{keyword: torch.float16})
            for keyword in ("dtype", "torch_dtype", "dtype")
        )
    added.add_adapter(adapters)
    models = whole, added, peft.get_peft_model(wrapped, adapters)
    return [sorted({name(p.dtype) for p in m.parameters() if p.requires_grad}) for m in models]


asked = json.loads(sys.argv[1])
answers = {
    "Lightning": [of_lightning(value) for value in asked["Lightning"]],
    "Accelerate": [of_accelerate(value) for value in asked["Accelerate"]],
    "clipping": [under_accelerate(), under_fabric()],
    "loaded": loaded(),
    "flags": [
        [
            flag
            for flag in asked["Accelerate"]
            if flag in getattr(transformers, each).__dataclass_fields__
        ]
        for each in asked["arguments"]
    ],
}
AcceleratorState._reset_state(True)
answers["prepared"] = [
    through(accelerate.Accelerator(mixed_precision="bf16", cpu=True).prepare),
    through(lightning.Fabric(accelerator="cpu", precision="bf16-mixed").setup),
    through(lightning.Fabric(accelerator="cpu", precision="bf16-true").setup),
]
print(json.dumps(answers))
