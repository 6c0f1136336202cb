"""The hash by which CatBoost knows a category, for which it offers no function.

It is the low half of the first published version of CityHash64 (Pike and Alakuijala, 2011).
"""

from functools import lru_cache

_K0, _K1, _K2, _K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_MIXER, _WORD = 0x9DDFEA08EB382D69, 2**64


@lru_cache(maxsize=2**16)
def category_hash(text: bytes) -> int:
    """Return the hash as a signed integer of 32 bits."""
    by_length = _short if len(text) <= 16 else _medium if len(text) <= 64 else _long
    return (by_length(text) + 2**31) % 2**32 - 2**31


def _word(text: bytes, at: int, size: int = 8) -> int:
    return int.from_bytes(text[at:][:size], "little")


def _turn(x: int, by: int) -> int:
    x %= _WORD
    return (x >> by | x << 64 - by) % _WORD


def _fold(x: int) -> int:
    x %= _WORD
    return x ^ x >> 47


def _pair(u: int, v: int) -> int:
    return _fold((v ^ _fold((u ^ v) * _MIXER)) * _MIXER) * _MIXER % _WORD


def _short(text: bytes) -> int:
    n = len(text)
    if n > 8:
        return _pair(_word(text, 0), _turn(_word(text, -8) + n, n)) ^ _word(text, -8)
    if n >= 4:
        return _pair(n + (_word(text, 0, 4) << 3), _word(text, -4))
    if n:
        return _fold((text[0] + (text[n // 2] << 8)) * _K2 ^ (n + (text[-1] << 2)) * _K3) * _K2
    return _K2


def _medium(text: bytes) -> int:
    n = len(text)
    if n <= 32:
        a, b, c = _word(text, 0) * _K1, _word(text, 8), _word(text, -8) * _K2
        first = _turn(a - b, 43) + _turn(c, 30) + _word(text, -16) * _K0
        return _pair(first, a + _turn(b ^ _K3, 20) - c + n)

    def half(a: int, at: int) -> tuple[int, int]:
        x, y, z = (_word(text, at + step) for step in (8, 16, 24))
        return a + x + y + z, _turn(a + z, 52) + _turn(a + x + y, 31) + _turn(a, 37) + _turn(
            a + x, 7
        )

    v = half(_word(text, 0) + (n + _word(text, -16)) * _K0, 0)
    w = half(_word(text, 16) + _word(text, -32), n - 32)
    return _fold(_fold((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2


def _long(text: bytes) -> int:
    def block(at: int, a: int, b: int) -> tuple[int, int]:
        w, x, y, z = (_word(text, at + step) for step in (0, 8, 16, 24))
        a += w
        return (a + x + y + z) % _WORD, (_turn(b + a + z, 21) + _turn(a + x + y, 44) + a) % _WORD

    n, y = len(text), _word(text, -16) ^ _K1
    v, w = block(n - 64, n, y), block(n - 32, n * _K1, _K0)
    z = (_word(text, -56) ^ _K0) + _fold(v[1]) * _K1
    x, y = _turn(z + _word(text, 0), 39) * _K1, _turn(y, 33) * _K1
    for at in range(0, (n - 1) // 64 * 64, 64):
        x = _turn(x + y + v[0] + _word(text, at + 16), 37) * _K1 ^ w[1]
        y = _turn(y + v[1] + _word(text, at + 48), 42) * _K1 ^ v[0]
        z = _turn(z ^ w[0], 33)
        v, w = block(at, v[1] * _K1, x + w[0]), block(at + 32, z + w[1], y)
        x, z = z, x
    return _pair(_pair(v[0], w[0]) + _fold(y) * _K1 + z, _pair(v[1], w[1]) + x)
