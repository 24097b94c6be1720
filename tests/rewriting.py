"""Rewrites the modules of a program without changing what it means."""

import ast
import builtins
from itertools import count

MISLEADING = ("model", "net", "optimizer", "args", "cfg", "loss", "test", "policy", "n", "k", "lr")
REMARKS = (
    "optimizer.scale_loss(loss) is what Keras 3 wants",
    "was: opt.get_scaled_loss(loss), opt.get_unscaled_gradients(grads), opt.lr",
    "LossScaleOptimizer( set_global_policy('mixed_float16') ReduceLROnPlateau",
    "import keras; keras.ops; auto_scale_loss=False; tf.float16; yield nonlocal",
)
IMPORTS = (ast.Import, ast.ImportFrom)
DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def walk(trees):
    return [node for tree in trees for node in ast.walk(tree)]


def rename(trees, random):
    """Rename what no attribute, keyword, import or string can refer to. Returns the old names."""
    nodes = walk(trees.values())
    fixed = {*dir(builtins), "self", "cls"}
    for node in nodes:
        fixed.update(
            {
                ast.Attribute: lambda n: [n.attr],
                ast.keyword: lambda n: [n.arg],
                ast.alias: lambda n: [n.asname, *n.name.split(".")],
                ast.Constant: lambda n: [n.value],
                ast.Global: lambda n: n.names,
                ast.Nonlocal: lambda n: n.names,
                ast.ClassDef: members,
            }.get(type(node), lambda n: [])(node)
        )
    fields = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name", ast.ClassDef: "name"}
    named = [(node, fields[type(node)]) for node in nodes if type(node) in fields]
    bound = {getattr(n, f) for n, f in named if not isinstance(getattr(n, "ctx", None), ast.Load)}
    old = sorted(name for name in bound - fixed if not name.startswith("__"))
    taken = fixed | {getattr(node, field) for node, field in named}
    pool = [name for name in MISLEADING if name not in taken or name in old]
    fresh = random.sample(pool, len(pool)) + [f"value_{number}" for number in range(len(old))]
    new = dict(zip(old, fresh, strict=False))
    for node, field in named:
        setattr(node, field, new.get(getattr(node, field), getattr(node, field)))
    return {name: was for was, name in new.items()}


def members(cls):
    """What a framework may know a class by: its attributes, methods and their parameters."""
    names = [getattr(node, "name", None) for node in cls.body]
    for node in cls.body:
        inner = ast.walk(getattr(node, "args", node))
        names += [getattr(found, "arg", None) or getattr(found, "id", None) for found in inner]
    return names


def commented(text, random):
    """Comments at the ends of statements. `text` has one statement, or its header, to a line."""
    lines = [f"# {random.choice(REMARKS)}"]
    strings = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant))
    inside = {row for node in strings for row in range(node.lineno, node.end_lineno)}
    for row, line in enumerate(text.splitlines(), 1):
        lines.append(line if row in inside else f"{line}  # {random.choice(REMARKS)}")
    return "\n".join(lines) + "\n"


def scripts(trees):
    """The modules that nothing imports, and whose variables need not be globals."""
    words = set()
    for node in walk(trees.values()):
        for field in ("module", "name", "value"):
            text = getattr(node, field, None)
            if isinstance(node, (*IMPORTS, ast.alias, ast.Constant)) and isinstance(text, str):
                words.update(text.split("."))
    return [
        name
        for name, tree in trees.items()
        if "/" not in name
        and name.removesuffix(".py") not in words
        and not any(map(needs_globals, ast.walk(tree)))
    ]


def needs_globals(node):
    named = getattr(node, "id", None) or getattr(node, "name", None)
    return isinstance(node, ast.Global) or named in ("globals", "*", "__all__")


def split(tree):
    """The imports at the top of a module, and the rest."""
    size = next((i for i, n in enumerate(tree.body) if not is_preamble(n)), len(tree.body))
    return tree.body[:size], tree.body[size:]


def is_preamble(node):
    return isinstance(node, IMPORTS) or isinstance(getattr(node, "value", None), ast.Constant)


def wrap(trees, random):
    """Put what a script does in a function, at the end of a chain of others."""
    for name in scripts(trees):
        head, body = split(trees[name])
        for depth in range(random.randint(1, 4) if body else 0):
            function, call = ast.parse(f"def step_{depth}(): pass\nstep_{depth}()").body
            function.body = body
            head, body = [*head, function], [call]
        trees[name].body = head + body


def move(trees, random):
    """Move a script's definitions to a module of their own, if they need only its imports."""
    for name in scripts(trees):
        head, body = split(trees[name])
        moved = [node for node in body if isinstance(node, DEFINITIONS)]
        while True:
            stays = {n for node in [*head, *body] if node not in moved for n in binds(node)}
            stays -= {n for node in head if isinstance(node, IMPORTS) for n in binds(node)}
            free = [node for node in moved if stays.isdisjoint([node.name, *reads(node)])]
            if free == moved:
                break
            moved = free
        rest = [node for node in body if node not in moved]
        if moved:
            home = random.choice(["helpers", "test_utils", "setup_things"]) + f"_{name[:-3]}"
            wanted = {n for node in moved for n in reads(node)}
            kept = {n for node in rest for n in reads(node)}
            theirs = [n for n in head if isinstance(n, IMPORTS) and wanted & set(binds(n))]
            head = [node for node in head if node not in theirs or kept & set(binds(node))]
            trees[f"{home}.py"] = ast.Module(theirs + moved, [])
            names = ", ".join(node.name for node in moved)
            trees[name].body = head + ast.parse(f"from {home} import {names}").body + rest


def binds(node):
    if isinstance(node, DEFINITIONS):
        return [node.name]
    stored = [n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Store)]
    aliases = [n for n in ast.walk(node) if isinstance(n, ast.alias)]
    inner = [n.name for n in ast.walk(node) if isinstance(n, DEFINITIONS)]
    names = [n.id for n in stored if isinstance(n, ast.Name)]
    return names + inner + [n.asname or n.name.partition(".")[0] for n in aliases]


def reads(node):
    return [found.id for found in ast.walk(node) if isinstance(found, ast.Name)]


def repeat(trees, random):
    """Pass each variable through one helper after it is assigned, and call that often before."""
    for tree in trees.values():
        numbers = count()
        for node in list(ast.walk(tree)):
            for field in ("body", "orelse") if not isinstance(node, ast.ClassDef) else ():
                if isinstance(block := getattr(node, field, None), list):
                    block[:] = [s for statement in block for s in passed_on(statement)]
        head, body = split(tree)
        calls = [f"passed_on({next(numbers)})" for _ in range(random.choice([5, 100]))]
        helper = "def passed_on(item):\n    kept = [item]\n    return kept[0]"
        tree.body = head + ast.parse("\n".join([helper, *calls])).body + body


def passed_on(statement):
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    if not isinstance(target, ast.Name) or not isinstance(statement.value, ast.Call):
        return [statement]
    if ast.unparse(statement.value.func).endswith("Policy"):  # For PRC402, that would be a use.
        return [statement]
    return [statement, *ast.parse(f"{target.id} = passed_on({target.id})").body]
