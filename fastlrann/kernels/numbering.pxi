# Number the distinct cells of a text column, straight from Arrow's buffers.

cdef struct CellSlot:
    uint64_t key  # the bytes of a short cell, or the hash of a long one
    uint32_t number  # counted from 1, so that 0 marks a free slot
    int32_t length

cdef enum:
    CELLS_AHEAD = 64  # cells whose slots are fetched from memory before any is looked at


cdef inline uint64_t word_at(const uint8_t* text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


cdef inline uint64_t stirred(uint64_t word) noexcept nogil:
    return (word ^ (word >> 29)) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t cell_key(
    const uint8_t* cell, int32_t length, const uint8_t* end
) noexcept nogil:
    cdef uint64_t key = 0
    cdef int32_t at
    if length > 8:
        key = stirred(word_at(cell))
        for at from 8 <= at < length - 8 by 8:
            key = stirred(key ^ word_at(cell + at))
        return key ^ word_at(cell + length - 8)
    if length and end - cell >= 8:
        return word_at(cell) << (64 - 8 * length)
    for at in range(length):
        key = key >> 8 | <uint64_t>cell[at] << 56
    return key


cdef inline bint same_start(const uint8_t* a, const uint8_t* b, int32_t length) noexcept nogil:
    """Whether two long cells agree before their last word, which their equal keys then settle."""
    cdef int32_t at
    for at from 0 <= at < length - 8 by 8:
        if word_at(a + at) != word_at(b + at):
            return False
    return True


@cython.final
cdef class Numbering:
    """A hash table that numbers cells by first appearance. One thread may use it at a time."""

    cdef CellSlot[::1] slots
    cdef uint8_t[::1] text
    cdef int64_t[::1] edges
    cdef int bits
    cdef Py_ssize_t count, room

    def __init__(self):
        self.text, self.edges = np.empty(2**12, np.uint8), np.zeros(1, np.int64)
        self.slots, self.bits = self.free_slots(1), 9
        self.grow_table()

    def cells(self):
        """Return the offsets and the bytes of the distinct cells, as Arrow lays them out."""
        edges = np.asarray(self.edges[:self.count + 1])
        return edges, np.asarray(self.text)[:edges[self.count]]

    def add(self, const uint8_t[::1] text, const int32_t[::1] edges, int32_t[::1] numbers):
        """Write the number of each cell `text[edges[n]:edges[n + 1]]` into `numbers`."""
        cdef Py_ssize_t done = 0, total = numbers.shape[0]
        cdef Py_ssize_t used = self.edges[self.count], needed = used + edges[total] - edges[0]
        if needed > self.text.shape[0]:
            larger = np.empty(2 * needed, np.uint8)
            larger[:used] = self.text[:used]
            self.text = larger
        while done < total:
            if self.count + CELLS_AHEAD > self.room:
                self.grow_table()
            with nogil:
                while done < total and self.count + CELLS_AHEAD <= self.room:
                    self.add_some(
                        &text[0], &text[0] + text.shape[0], &edges[done], &numbers[done],
                        min(<Py_ssize_t>CELLS_AHEAD, total - done),
                    )
                    done += CELLS_AHEAD

    cdef void add_some(
        self, const uint8_t* text, const uint8_t* end, const int32_t* edges, int32_t* numbers,
        Py_ssize_t size,
    ) noexcept nogil:
        cdef uint64_t keys[CELLS_AHEAD]
        cdef uint64_t places[CELLS_AHEAD]
        cdef uint64_t place, last = (1ULL << self.bits) - 1
        cdef int shift = 64 - self.bits
        cdef CellSlot* slots = &self.slots[0]
        cdef CellSlot* slot
        cdef uint8_t* kept = &self.text[0]
        cdef int64_t* kept_edges = &self.edges[0]
        cdef int32_t length
        cdef Py_ssize_t n
        for n in range(size):
            keys[n] = cell_key(text + edges[n], edges[n + 1] - edges[n], end)
            places[n] = stirred(keys[n]) >> shift
            prefetch(slots + places[n])
        if edges[size] - edges[0] > 8 * size:  # long cells are also compared with the kept text
            for n in range(size):
                slot = slots + places[n]
                prefetch(kept + kept_edges[slot.number - (slot.number > 0)])
        for n in range(size):
            length, place = edges[n + 1] - edges[n], places[n]
            while True:
                slot = slots + place
                if not slot.number:
                    memcpy(kept + kept_edges[self.count], text + edges[n], length)
                    kept_edges[self.count + 1] = kept_edges[self.count] + length
                    self.count += 1
                    slot.key, slot.length, slot.number = keys[n], length, self.count
                    break
                if slot.key == keys[n] and slot.length == length and (
                    length <= 8
                    or same_start(kept + kept_edges[slot.number - 1], text + edges[n], length)
                ):
                    break
                place = (place + 1) & last
            numbers[n] = slot.number - 1

    cdef free_slots(self, Py_ssize_t count):
        return np.zeros(count, [("key", np.uint64), ("number", np.uint32), ("length", np.int32)])

    cdef grow_table(self):
        cdef CellSlot[::1] old = self.slots
        cdef Py_ssize_t n, size = 2LL << self.bits
        cdef uint64_t place
        # A small table stays sparse, so that look-ups seldom collide. A large one saves memory.
        room = size // 4 if size <= 2**19 else size * 5 // 8
        edges = np.empty(room + 1, np.int64)
        edges[:self.count + 1] = self.edges[:self.count + 1]
        self.slots, self.edges, self.room = self.free_slots(size), edges, room
        self.bits += 1
        with nogil:
            for n in range(old.shape[0]):
                if old[n].number:
                    place = stirred(old[n].key) >> (64 - self.bits)
                    while self.slots[place].number:
                        place = (place + 1) & (size - 1)
                    self.slots[place] = old[n]


def cut_before_clocks(const uint8_t[::1] text, const int32_t[::1] edges):
    """Return edges that cut each cell in two, before a clock time such as " 10:05" or at its end."""
    cdef Py_ssize_t n, count = edges.shape[0] - 1
    cdef int32_t at, end
    halves = np.empty(2 * count + 1, np.int32)
    cdef int32_t[::1] cuts = halves
    with nogil:
        for n in range(count):
            at, end = edges[n], edges[n + 1]
            cuts[2 * n], cuts[2 * n + 1] = at, end
            while at < end and text[at] != c":":
                at += 1
            if at < end:
                while at > edges[n] and c"0" <= text[at - 1] <= c"9":
                    at -= 1
                if at > edges[n] + 1 and (text[at - 1] == c" " or text[at - 1] == c"T"):
                    cuts[2 * n + 1] = at
        cuts[2 * count] = edges[count]
    return halves
