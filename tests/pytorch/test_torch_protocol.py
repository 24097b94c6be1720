"""When a loss counts as scaled, and when a new scaler is switched on."""

import pytest
from pytorch.torch_support import IMPORTS, fixed, lint


def test_both_frameworks_are_checked_in_one_project():
    found = lint(
        "import old\nimport torch\n\nscaler = torch.cuda.amp.GradScaler()\n",
        old="import tensorflow as tf\n\ntf.keras.mixed_precision.experimental.set_policy(name)\n",
    )
    assert [(found.name(d.path), d.code) for d in found.diagnostics] == [
        ("main.py", "PRC140"),
        ("old.py", "PRC102"),
    ]


UNSCALED = """
dtype = torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float16
model = nn.Linear(8, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
args = parser.parse_args()
for x in batches:
    with {region}:
        {loss} = {value}
    {loss}.backward()
    optimizer.step()
"""


def unscaled(region="torch.autocast('cuda')", loss="loss", value="model(x).square().mean()"):
    return IMPORTS + UNSCALED.format(region=region, loss=loss, value=value)


@pytest.mark.parametrize(
    ("value", "codes"),
    [
        ("model(x).square().mean()", {"PRC301"}),
        ("model(x).square().mean() * args.factor", set()),
        ("args.criterion(model(x))", set()),
    ],
)
def test_a_name_says_that_a_loss_is_scaled_only_if_its_value_leaves_that_open(value, codes):
    assert lint(unscaled(loss="multiscale_loss", value=value)).codes == codes
    assert lint(unscaled(loss="total", value=value)).codes == {"PRC301"}


@pytest.mark.parametrize(
    ("region", "enabled"),
    [
        ("torch.autocast('cuda', dtype=torch.float16)", ""),
        ("torch.autocast('cuda', dtype=dtype)", ", enabled=dtype == torch.float16"),
        ("torch.autocast('cuda', enabled=args.amp)", ", enabled=args.amp"),
        (
            "torch.autocast('cuda', dtype, args.amp)",
            ", enabled=args.amp and dtype == torch.float16",
        ),
    ],
)
def test_a_new_scaler_is_on_only_for_float16(region, enabled):
    assert f"scaler = torch.amp.GradScaler('cuda'{enabled})\n" in fixed(unscaled(region))


@pytest.mark.parametrize(
    ("given", "other"),
    [("torch.bfloat16 if x.is_big else torch.float16", "torch.float16"), ("dtype", "None")],
)
def test_no_scaler_is_added_if_no_variable_tells_when_the_region_is_float16(given, other):
    source = unscaled(f"torch.autocast('cuda', dtype={given})")
    (found,) = lint(source.replace("else torch.float16\n", f"else {other}\n")).diagnostics
    assert found.fix is None
    assert "the region is not always float16" in found.message
