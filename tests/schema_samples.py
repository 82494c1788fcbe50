"""Seeded schemas and values over one small universe, so that keywords meet, overlap and contradict each other."""

NAMES = ["a", "b", "c", "ab", "", "é"]
STRINGS = [*NAMES, "abc", "aaaa", "b1", 'a"\n', "語😀", "2020-02-29", "1.2.3.4"]
NUMBERS = [0, 1, 2, 3, -1, 10, 12, 0.5, 1.5, -2.5, 100]
PATTERNS = ["^a", "b$", "^[ab]*$", "^.{2}$", "a|c", r"^\w+$", "^(?!a)", r"\d", "^(a|b|ab)$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def value(rng, depth=2):
    kind = rng.randrange(7 if depth else 3)
    if kind < 3:
        return rng.choice([[None, True, False], NUMBERS, STRINGS][kind])
    if kind < 5:
        return [value(rng, rng.randrange(depth)) for _ in range(rng.randrange(4))]
    return {name: value(rng, rng.randrange(depth)) for name in rng.sample(NAMES, rng.randrange(4))}


def schema(rng):
    root = _subschema(rng, 3)
    return root | {"$defs": {"d": _subschema(rng, 2)}} if isinstance(root, dict) else root


def _subschema(rng, depth):
    if rng.random() < 0.06:
        return rng.random() < 0.6

    def inner():
        return _subschema(rng, rng.randrange(depth))

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    def member():
        return {"$ref": rng.choice(["#", "#/$defs/d"])} if rng.random() < 0.15 else inner()

    def names():
        return rng.sample(NAMES, rng.randint(1, 2))

    def count():
        return rng.randrange(4)

    plain = {
        "any": {
            "type": lambda: rng.choice(TYPES) if rng.random() < 0.7 else rng.sample(TYPES, 2),
            "enum": lambda: [value(rng, rng.randrange(2)) for _ in range(rng.randint(1, 4))],
            "const": lambda: value(rng, rng.randrange(2)),
        },
        "number": {
            **dict.fromkeys(
                ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], lambda: rng.choice(NUMBERS)
            ),
            "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        },
        "string": {
            **dict.fromkeys(["minLength", "maxLength"], count),
            "pattern": lambda: rng.choice(PATTERNS),
            "format": lambda: rng.choice(["date", "ipv4", "email"]),
        },
        "array": {
            **dict.fromkeys(["minItems", "maxItems", "minContains", "maxContains"], count),
            "uniqueItems": lambda: True,
        },
        "object": {
            **dict.fromkeys(["minProperties", "maxProperties"], count),
            "required": names,
            "dependentRequired": lambda: {rng.choice(NAMES): names()},
        },
    }
    nesting = {
        "array": {**dict.fromkeys(["items", "contains", "unevaluatedItems"], member), "prefixItems": several},
        "object": {
            **dict.fromkeys(["additionalProperties", "unevaluatedProperties"], member),
            "properties": lambda: {name: member() for name in names()},
            "patternProperties": lambda: {rng.choice(PATTERNS): member() for _ in range(rng.randint(1, 2))},
            "propertyNames": inner,
            "dependentSchemas": lambda: {rng.choice(NAMES): inner()},
        },
    }
    combining = dict.fromkeys(["allOf", "anyOf", "oneOf"], several) | dict.fromkeys(
        ["not", "if", "then", "else"], inner
    )

    kind = rng.choice(["array", "object", "object", "any"] if depth else list(plain))
    makers = plain[kind] | (nesting.get(kind, {}) if depth else {})
    chosen = {
        keyword: makers[keyword]() for keyword in rng.sample(list(makers), rng.randint(1, 3) if kind != "any" else 1)
    }
    if depth:
        chosen |= {keyword: combining[keyword]() for keyword in rng.sample(list(combining), rng.randrange(3))}
    if kind != "any" and rng.random() < 0.6:
        chosen["type"] = rng.choice(["integer", "number"]) if kind == "number" else kind
    return chosen
