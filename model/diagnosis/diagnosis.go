// Package diagnosis turns a snapshot's figures into findings and advice.
package diagnosis

import "github.com/keyheat/keyheat/model"

type Thresholds = model.Thresholds

const (
	WriteHeavy = model.WriteHeavy
	BigKey     = model.BigKey
)

var (
	DefaultThresholds = model.DefaultThresholds
	Increments        = model.Increments
	ScanWarning       = (*model.Snapshot).ScanWarning
	LFUAdvice         = (*model.Node).LFUAdvice
)
