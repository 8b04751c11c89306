"""Quantities that carry a unit, from pint or astropy. Their own library does every conversion."""

from typing import Any

from squarely.errors import DataError


def _quantity(value: Any) -> Any:
    """Return a value as a quantity, or None if it has no unit."""
    kind = type(value).__module__.partition(".")[0]
    if kind == "pandas":
        return value.values.quantity if hasattr(getattr(value, "dtype", None), "units") else None
    if kind == "xarray":
        # An index, or values that are still in their file, are held by a wrapper that has no variable.
        return _quantity(value.variable._data) if hasattr(value, "variable") else None
    if kind == "astropy":
        return None if getattr(value, "unit", None) is None else getattr(value, "quantity", value)
    return value if hasattr(value, "magnitude") and hasattr(value, "units") else None


def unit_of(value: Any) -> str | None:
    if (quantity := _quantity(value)) is None:
        return None
    return format(quantity.units, "D") if hasattr(quantity, "magnitude") else quantity.unit.to_string()


def magnitude(value: Any) -> Any:
    """Return a value's numbers without their unit."""
    if (quantity := _quantity(value)) is None:
        return value
    return quantity.magnitude if hasattr(quantity, "magnitude") else quantity.value


def in_unit(value: Any, unit: str | None, name: str) -> Any:
    """Return a quantity's numbers in a unit. Plain numbers are taken to be in that unit already."""
    if isinstance(value, list | tuple) and any(map(unit_of, value[:1])):
        return [in_unit(item, unit, name) for item in value]
    if (own := unit_of(value)) is None or own == unit:
        return magnitude(value)
    if unit is None:
        raise DataError(
            f"{name} is in {own}, but the values that it goes with have no unit. Give both one, or neither."
        )
    try:
        return magnitude(_quantity(value).to(unit))
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} is in {own}, which cannot be converted to {unit}.") from error


def step_in_unit(value: Any, unit: str | None, name: str) -> float:
    """Return the size of one of a value's units in another. For a difference, 1 K is 1 °C."""
    if (quantity := _quantity(value)) is None:
        return 1.0
    own = quantity.units if hasattr(quantity, "magnitude") else quantity.unit
    make = type(quantity) if hasattr(quantity, "magnitude") else lambda number, unit: number * unit
    return float(in_unit(make(1.0, own), unit, name) - in_unit(make(0.0, own), unit, name))
