"""Addresses with a secret in them, as people write them and miswrite them."""

import json
from urllib.parse import quote

WORD = "qzx"  # in every part of every secret


def secret(rng, signs="@:/?#%[], '\"\\$&;=\u00e4"):
    parts = [f"{WORD}{rng.randrange(100)}" for _ in range(rng.randint(1, 3))]
    return "".join(part + rng.choice(signs) for part in parts[:-1]) + parts[-1]


def address(rng, server, path):
    plain = secret(rng, "-")
    login, token, query = rng.choice(
        [
            (f"me:{secret(rng)}@", "", ""),
            (f"me:{secret(rng)}@", "", ""),
            (f"me:80{rng.choice('/?#')}{secret(rng, '/#')}@", "", ""),  # as if me were a host, and 80 its port
            (f"me:{quote(secret(rng), safe='')}@", "", ""),
            (f"{secret(rng, '/+=')}@", "", ""),
            ("", f"/t/{plain}", ""),
            ("", "", f"?sig={secret(rng)}&se=2027"),
            ("", "", f"?account=me@corp.example&sig={plain}"),
            (f"me:{plain}@", f"/t/{plain}", f"?{plain}"),
        ]
    )
    scheme = rng.choice(["http://"] * 6 + ["HTTP://", " http://", "", "//", "http:/", "http//", "htps://", "ftp://"])
    text = f"{scheme}{login}{server}{token}{path}{query}"
    cut = text.lstrip().partition(" ")[0]  # as -e name=value leaves it
    return rng.choice([text] * 6 + [quote(text, safe=""), text if "@" in cut else cut])


def of_any_type(rng, text):
    return rng.choice([text] * 8 + [[text], {"url": text}, {text: None}, {"user": "me", "password": secret(rng)}])


def maybe_inline(rng, value):
    return rng.choice([value, value, json.dumps(value), repr(value), json.dumps(value).replace('"', "")])
