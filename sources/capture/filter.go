package capture

import (
	"math"

	"golang.org/x/net/bpf"
)

const (
	maxHalvings = 8
	// portHashFactor scatters port numbers evenly. Their low bits would not do, since Linux hands out even ports first.
	portHashFactor = 0x9e3779b1
	// maxPorts is as many as a BPF jump can span. With more, the filter passes every port.
	maxPorts = 110
)

// filter chooses the packets that the kernel passes to keyheat: TCP on the given ports, and of those connections
// one in 2^halvings.
type filter struct {
	ports    []uint16
	halvings int
}

// includes reports whether the connection between two ports is in the sample. It must agree with program.
func (f filter) includes(a, b uint16) bool {
	return (uint32(a)+uint32(b))*portHashFactor <= f.maxHash()
}

func (f filter) maxHash() uint32 { return math.MaxUint32 >> f.halvings }

// program returns the filter as BPF, for packets that begin with their IP header.
func (f filter) program() []bpf.Instruction {
	const (
		outgoing, loopback = 4, 772
		ip4, ip6, tcp      = 0x0800, 0x86dd, 6
		fragmentOffset     = 0x1fff
		ip6Header          = 40
	)
	drop := bpf.RetConstant{}
	passIf := func(value uint32) bpf.Instruction { return bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: 1} }
	program := []bpf.Instruction{
		// A packet on the loopback interface is seen twice, so drop its outgoing copy.
		bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: outgoing, SkipTrue: 3},
		bpf.LoadExtension{Num: bpf.ExtLinkLayerType}, bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: loopback, SkipTrue: 1}, drop,

		// Each branch leaves the protocol in A, and where its header is in X.
		bpf.LoadExtension{Num: bpf.ExtProto}, bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: ip6, SkipTrue: 3},
		bpf.LoadConstant{Dst: bpf.RegX, Val: ip6Header}, bpf.LoadAbsolute{Off: 6, Size: 1}, bpf.Jump{Skip: 7},
		passIf(ip4), drop,
		bpf.LoadAbsolute{Off: 6, Size: 2}, bpf.JumpIf{Cond: bpf.JumpBitsNotSet, Val: fragmentOffset, SkipTrue: 1}, drop,
		bpf.LoadMemShift{}, bpf.LoadAbsolute{Off: 9, Size: 1},
		passIf(tcp), drop,
	}
	source := bpf.LoadIndirect{Size: 2}
	destination := bpf.LoadIndirect{Off: 2, Size: 2}
	if len(f.ports) <= maxPorts {
		end := len(program) + 2*(len(f.ports)+1)
		for _, load := range []bpf.Instruction{source, destination} {
			program = append(program, load)
			for _, port := range f.ports {
				program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(port), SkipTrue: uint8(end - len(program))})
			}
		}
		program = append(program, drop)
	}
	return append(program,
		source, bpf.StoreScratch{Src: bpf.RegA}, destination, bpf.LoadScratch{Dst: bpf.RegX},
		bpf.ALUOpX{Op: bpf.ALUOpAdd}, bpf.ALUOpConstant{Op: bpf.ALUOpMul, Val: portHashFactor},
		bpf.JumpIf{Cond: bpf.JumpLessOrEqual, Val: f.maxHash(), SkipTrue: 1}, drop,
		bpf.RetConstant{Val: math.MaxInt32})
}
