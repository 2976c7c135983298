package wgdaemon

import (
	"fmt"
	"sync"
	"syscall"
	"unsafe"
)

const (
	// headroom is the space that wireguard-go leaves before a packet, for a TUN device's header.
	headroom = 16
	// maxLen is the longest packet or datagram.
	maxLen = 1<<16 - 1
	// slotLen holds either with its headroom and overhead. It is no power of two, so that the
	// slots' first bytes do not all compete for the same cache lines.
	slotLen = 66 << 10
)

// A batch is the buffers for one read or write. It belongs to one goroutine.
//
// Each needs room for the longest packet, because wireguard-go's offloads merge packets into
// whichever comes first. Most of that room is never touched. The buffers therefore lie outside
// Go's heap, where the collector would count them whole and let as much garbage build up. That
// also lets C use them without pinning.
type batch struct {
	memory []byte
	// descriptors has one entry for each slot. At first each offers its slot after the headroom.
	// They lie in memory too, after the slots, which saves cgo a check of each in every call.
	descriptors []descriptor
}

// spare keeps the memory of released batches, by its length. None is ever unmapped, so a bind
// that writes to a buffer after it has been closed cannot crash the program.
var spare = struct {
	sync.Mutex
	memory map[int][][]byte
}{memory: map[int][][]byte{}}

func newBatch(slots int) *batch {
	b := &batch{memory: takeMemory(slots * (slotLen + int(unsafe.Sizeof(descriptor{}))))}
	b.descriptors = unsafe.Slice((*descriptor)(unsafe.Pointer(&b.memory[slots*slotLen])), slots)
	for i := range b.descriptors {
		b.descriptors[i] = describe(b.slot(i)[headroom:])
	}
	return b
}

func takeMemory(size int) []byte {
	spare.Lock()
	defer spare.Unlock()
	if kept := spare.memory[size]; len(kept) > 0 {
		spare.memory[size] = kept[:len(kept)-1]
		return kept[len(kept)-1]
	}
	memory, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		// Go treats its own failure to allocate as fatal too.
		panic(fmt.Errorf("wgdaemon: cannot allocate buffers: %w", err))
	}
	// A huge page would make the untouched room resident. A kernel without them refuses this.
	_ = syscall.Madvise(memory, syscall.MADV_NOHUGEPAGE)
	return memory
}

// release gives the pages back to the kernel, and with them the packets that they held.
func (b *batch) release() {
	if syscall.Madvise(b.memory, syscall.MADV_DONTNEED) != nil {
		// The program has locked its memory.
		clear(b.memory)
	}
	spare.Lock()
	defer spare.Unlock()
	spare.memory[len(b.memory)] = append(spare.memory[len(b.memory)], b.memory)
}

func (b *batch) slot(i int) []byte {
	return b.memory[i*slotLen:][:slotLen:slotLen]
}

// slots returns the first length bytes of every slot.
func (b *batch) slots(length int) [][]byte {
	slots := make([][]byte, len(b.descriptors))
	for i := range slots {
		slots[i] = b.slot(i)[:length]
	}
	return slots
}

// output returns what the engine has written to a slot, with the headroom before it.
func (b *batch) output(i int) []byte {
	return b.slot(i)[:headroom+b.descriptors[i].len]
}
