"""Guesses what data a workflow expects, from how its expressions read it."""

import ast
import re
from contextlib import suppress
from datetime import UTC, datetime

from flowmill.core.problem import FlowmillError
from flowmill.expressions.python.source import is_dollar, parse, state_key
from flowmill.tasks.mapping import MappingTask

TEXT_METHODS = {"lower", "upper", "strip", "rstrip", "replace", "title", "capitalize", "startswith", "isdigit"}
LEFT_OUT = re.compile(r"error|image_path")  # these would say that a call failed, or name a file
KINDS = ("dict", "list", "date", "float", "int", "bool", "str", "sized")  # the first one that was seen wins


class Shape:
    """What is known of one value. Shapes that are found to be the same value are joined."""

    def __init__(self, kind=None):
        self._same, self.fields, self.kinds, self.constants = self, {}, {kind}, []

    @property
    def root(self):
        while self._same is not self._same._same:
            self._same = self._same._same
        return self._same

    def field(self, key):
        """The key `...` stands for a list's items."""
        return self.mark("list" if key is ... else "dict").fields.setdefault(key, Shape())

    def mark(self, kind):
        self.root.kinds.add(kind)
        return self.root

    def join(self, other):
        kept, gone = self.root, other.root
        if kept is not gone:
            gone._same = kept
            kept.kinds |= gone.kinds
            kept.constants += gone.constants
            for key, shape in list(gone.fields.items()):
                kept.root.fields.setdefault(key, shape).join(shape)
        return self

    def sample(self, name="", above=()):
        shape = self.root
        kind = next((kind for kind in KINDS if kind in shape.kinds), None)
        if kind == "dict" and ... in shape.fields and len(shape.fields) == 1:
            kind = "list"
        fields = {} if shape in above else shape.fields
        if kind == "dict":
            found = {key: part.sample(key, (*above, shape)) for key, part in fields.items() if isinstance(key, str)}
            return {key: value for key, value in found.items() if not LEFT_OUT.search(key)} or {"id": "1"}
        if kind in ("list", "sized"):
            return [] if shape in above else [fields.get(..., Shape("dict")).sample(name, (*above, shape))] * 2
        if shape.constants:
            return shape.constants[0]
        if kind == "date":
            return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="seconds")
        return {"float": 1, "int": 1, "bool": True}.get(kind, "1")


class Reading:
    """Notes on `dollar` and `state` what expressions ask of them."""

    def __init__(self, dollar, state):
        self.dollar, self.state, self.names = dollar, state, {"context": state}

    def of(self, expression):
        with suppress(FlowmillError):  # bare words
            return self.read(parse(expression.source)) if expression else Shape()
        return Shape()

    def into(self, target, expressions):
        for key, expression in expressions.items():
            target.field(key).join(self.of(expression))

    def read(self, node):
        if is_dollar(node):
            return self.dollar
        if key := state_key(node):
            return self.state.field(key)
        match node:
            case ast.Name(name):
                return self.names.get(name) or Shape()
            case ast.Constant(value):
                return Shape(type(value).__name__)
            case ast.Attribute(_, "context"):
                return self.state
            case ast.Call():
                return self._call(node)
            case ast.Subscript(value, ast.Slice()):
                return self.read(value).mark("sized")
            case ast.Subscript(value, ast.Constant(str(key))):
                return self.read(value).field(key)
            case ast.Subscript(value, index):
                self.read(index)
                return self.read(value).field(...)
            case ast.IfExp(test, body, otherwise):
                self.read(test)
                return self.read(body).join(self.read(otherwise))
            case ast.BoolOp(ast.And(), values):
                return [self.read(value) for value in values][-1]
            case ast.BoolOp(_, values):
                return self._joined(values)
            case ast.BinOp(left, operator, right):
                return self._joined([left, right]).mark(None if isinstance(operator, ast.Add | ast.Mod) else "int")
            case ast.Compare(left, [operator, *_], [right, *_]):
                self._compare(self.read(left), operator, right)
            case ast.List(items) | ast.Tuple(items):
                shape = Shape("list")
                for item in items:
                    spread = isinstance(item, ast.Starred)
                    (shape if spread else shape.field(...)).join(self.read(item.value if spread else item))
                return shape
            case ast.Dict(keys, values):
                shape = Shape("dict")
                for key, value in zip(keys, values, strict=True):
                    (shape.field(getattr(key, "value", "")) if key else shape).join(self.read(value))
                return shape
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node)
            case _:
                for child in ast.iter_child_nodes(node):
                    self.read(child)
        return Shape()

    def _joined(self, nodes):
        shape = Shape()
        for node in nodes:
            if not isinstance(node, ast.Compare | ast.UnaryOp):
                shape.join(self.read(node))
            else:
                self.read(node)
        return shape

    def _compare(self, shape, operator, right):
        other = self.read(right)
        constant = right.elts[0] if isinstance(right, ast.List | ast.Tuple) and right.elts else right
        if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            shape.join(other)
        elif isinstance(operator, ast.Eq | ast.Is | ast.In) and isinstance(constant, ast.Constant) and constant.value:
            shape.root.constants.append(constant.value)

    def _comprehension(self, node):
        for loop in node.generators:
            target = loop.target.elts[-1] if isinstance(loop.target, ast.Tuple) else loop.target
            self.names[getattr(target, "id", "")] = self.read(loop.iter).field(...)
            for test in loop.ifs:
                self.read(test)
        shape = Shape()
        if isinstance(node, ast.DictComp):
            self.read(node.key)
            shape.field("1").join(self.read(node.value))
        else:
            shape.field(...).join(self.read(node.elt))
        return shape

    def _call(self, node):
        owner = self.read(node.func.value) if isinstance(node.func, ast.Attribute) else Shape()
        name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        arguments = [self.read(argument) for argument in node.args]
        first = arguments[0] if arguments else Shape()
        if name in ("get", "context"):
            owner = self.state if name == "context" else owner
            found = owner.field(node.args[0].value) if isinstance(node.args[0], ast.Constant) else owner.field("1")
            default = node.args[-1] if len(node.args) > 1 else None
            if isinstance(default, ast.Constant) and default.value and found.root.kinds == {None}:
                found.root.constants.append(default.value)
            return found.join(arguments[-1]) if default else found
        if name in TEXT_METHODS:
            return owner.mark("str")
        if name in ("items", "values", "keys"):
            shape = Shape()
            shape.field(...).join(Shape("str") if name == "keys" else owner.field("1"))
            return shape
        if name in ("sorted", "list", "enumerate", "set", "reversed"):
            return first
        if name == "next":
            return first.field(...)
        if name == "strptime":
            first.root.constants.insert(0, datetime.now(UTC).strftime(node.args[1].value))
        if name == "loads":
            first.root.constants.insert(0, "{}")
        if name == "join":
            first.field(...).mark("str")
        owner.mark("str" if name == "split" else None)
        first.mark({"len": "sized", "fromisoformat": "date", "round": "float"}.get(name))
        return Shape()


def guess(runnable, mappings, results):
    """The shape of a workflow's or agent's payload. Adds that of each task's result to `results`, by position."""
    payload, state = Shape("dict"), Shape("dict")
    reading = Reading(state, state)
    declared = getattr(runnable, "inputs", None) or getattr(runnable, "context_agent", {})
    for key, given in declared.items():
        if hasattr(given, "source"):
            state.field(key).join(Reading(payload, state).of(given))
        elif given.default is None:
            payload.field(key).join(state.field(key))
    for task in runnable.steps():
        result = results[task.at] = Shape()
        reading.into(state, task.inputs)
        reading.of(task.condition)
        if task.foreach:
            reading.of(task.foreach.value).field(...).join(state.field(task.foreach.name))
        reading.into(Shape(), task.connector.command_attribute if task.connector else {})
        for part in ("filters", "documents", "metadata"):
            reading.into(Shape(), getattr(task, part, {}))
        if "items" in getattr(task, "documents", {}):
            reading.of(task.documents["items"]).mark("list")
        if isinstance(task, MappingTask) and (mapping := mappings.get(task.config.mapping or task.name)):
            reading.into(result, mapping.outputs)
        for key, expression in task.outputs.items():
            output, target = Reading(result, state).of(expression), state.field(key)
            appended = task.foreach and (expression.is_dollar or "list" not in output.root.kinds)
            (target.field(...) if appended else target).join(output)
    reading.into(Shape(), getattr(runnable, "outputs", {}))
    return payload
