package sources

import (
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/hotkeys"
	"github.com/keyheat/keyheat/sources/nodesource"
	"github.com/keyheat/keyheat/sources/sample"
)

// nodeSources lists the sources that ask each node for its keys, the preferred one first.
// Watching, the doctor and --sources all go by this table.
var nodeSources = []nodeSourceEntry{
	{snapshot.Sample, newSampler},
	{snapshot.Hotkeys, newCollector},
}

type nodeSourceEntry struct {
	name   snapshot.Source
	create func(*nodeWatcher) nodesource.Source
}

// ServerSources lists the sources that need nothing but a server, which are those that --sources auto tries.
func ServerSources() (names []snapshot.Source) {
	for _, entry := range nodeSources {
		names = append(names, entry.name)
	}
	return append(names, snapshot.LFU)
}

func newSampler(w *nodeWatcher) nodesource.Source {
	options := w.options.Sample
	options.Prefix = w.options.Tap.Prefix
	return sample.New(w.link, options, func(batch *model.Batch) {
		w.clientNames.nameCallers(batch)
		w.clientNames.dropPeers(batch)
		w.prober.noteLeader(batch)
		w.model.AddBatch(w.link.Addr, batch)
	})
}

func newCollector(w *nodeWatcher) nodesource.Source { return hotkeys.New(w.link, w.model) }
