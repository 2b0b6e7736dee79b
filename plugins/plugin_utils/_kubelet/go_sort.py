"""The order that Go up to 1.18 gives a slice.

Kubelets up to 1.21 sort cores with a comparison that contradicts itself when sockets have interleaved CPU numbers.
The CPU that they pick then depends on each step of the sort, so Python's own would give another answer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

_SMALL = 12


class TooDeep(Exception):
    """Go would change to heapsort here, which is not modelled."""


def go_sorted(items: Iterable[int], less: Callable[[int, int], bool]) -> list[int]:
    sorter = _Sorter(list(items), less)
    sorter.sort(0, len(sorter.items), 2 * len(sorter.items).bit_length())
    return sorter.items


class _Sorter:
    def __init__(self, items: list[int], less: Callable[[int, int], bool]) -> None:
        self.items = items
        self.less = lambda i, j: less(items[i], items[j])

    def swap(self, i: int, j: int) -> None:
        self.items[i], self.items[j] = self.items[j], self.items[i]

    def order(self, first: int, second: int) -> bool:
        """Swap the two if they are the wrong way round, and say so."""
        wrong = self.less(second, first)
        if wrong:
            self.swap(first, second)
        return wrong

    def sort(self, start: int, end: int, depth: int) -> None:
        if end - start <= _SMALL:
            for index in range(start + 6, end):
                self.order(index - 6, index)
            for index in range(start + 1, end):
                while index > start and self.order(index - 1, index):
                    index -= 1
            return
        if depth == 0:
            raise TooDeep
        lower_end, upper_start = self.partition(start, end)
        self.sort(start, lower_end, depth - 1)
        self.sort(upper_start, end, depth - 1)

    def median(self, middle: int, low: int, high: int) -> None:
        self.order(low, middle)
        if self.order(middle, high):
            self.order(low, middle)

    def partition(self, pivot: int, end: int) -> tuple[int, int]:
        size, middle, last = end - pivot, (pivot + end) // 2, end - 1
        if size > 40:
            step = size // 8
            self.median(pivot, pivot + step, pivot + 2 * step)
            self.median(middle, middle - step, middle + step)
            self.median(last, last - step, last - 2 * step)
        self.median(pivot, middle, last)

        below = pivot + 1
        while below < last and self.less(below, pivot):
            below += 1
        left, right = self.split(below, last, lambda index: not self.less(pivot, index))

        many_equal = end - right < 5
        if not many_equal and end - right < size // 4:
            equal = 0
            if not self.less(pivot, last):
                self.swap(right, last)
                right, equal = right + 1, equal + 1
            if not self.less(left - 1, pivot):
                left, equal = left - 1, equal + 1
            if not self.less(middle, pivot):
                self.swap(middle, left - 1)
                left, equal = left - 1, equal + 1
            many_equal = equal > 1
        if many_equal:
            __, left = self.split(below, left, lambda index: self.less(index, pivot))
        self.swap(pivot, left - 1)
        return left - 1, right

    def split(self, left: int, right: int, belongs_left: Callable[[int], bool]) -> tuple[int, int]:
        while True:
            while left < right and belongs_left(left):
                left += 1
            while left < right and not belongs_left(right - 1):
                right -= 1
            if left >= right:
                return left, right
            self.swap(left, right - 1)
            left, right = left + 1, right - 1
