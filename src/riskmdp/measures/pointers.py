"""A measure's formula as an address, so that one cached kernel serves every measure.

Numba's own function arguments run Python code at each call, and a Ctrl-C that lands there is lost.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

_VECTOR = types.float64[::1]
_ARGUMENTS = (_VECTOR,) * 4
# What has an address is kept alive, with any constants that its code points to.
_in_use: list[Any] = []


def address_of(compiled: Any) -> int:
    compiled.compile(types.float64(*_ARGUMENTS))
    _in_use.append(compiled)
    result = compiled.overloads[_ARGUMENTS]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@intrinsic
def call(typing: Any, address: Any, values: Any, probabilities: Any, parameters: Any, weights: Any) -> Any:
    """In a kernel: the formula at this address. What it raises is passed on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(types.float64, _ARGUMENTS).as_pointer()
        status, value = convention.call_function(
            builder, builder.inttoptr(arguments[0], kind), types.float64, _ARGUMENTS, arguments[1:]
        )
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return value

    return types.float64(types.intp, *_ARGUMENTS), generate
