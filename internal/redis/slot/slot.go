// Package slot says which of a cluster's slots a key is in.
package slot

import (
	"strconv"
	"strings"
	"sync"
)

// Count is how many slots a cluster has.
const Count = 16384

// crcTable is for CRC-16/XMODEM.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ 0x1021*(crc>>15)
		}
		table[i] = crc
	}
	return table
}()

// Tag is the text between the key's first { and the next }, or empty if it has no such pair.
func Tag(key string) string {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed {
		return tag
	}
	return ""
}

// Of hashes the key's tag, or if that is empty the whole key.
func Of(key string) int {
	if tag := Tag(key); tag != "" {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % Count)
}

// smallestTags holds the least number that hashes to each slot.
var smallestTags = sync.OnceValue(func() *[Count]int32 {
	var tags [Count]int32
	for number, found := 1, 0; found < Count; number++ {
		if tag := &tags[Of(strconv.Itoa(number))]; *tag == 0 {
			*tag = int32(number)
			found++
		}
	}
	return &tags
})

// TagFor returns a hash tag that puts a key in the slot.
func TagFor(slot int) string { return strconv.Itoa(int(smallestTags()[slot])) }
