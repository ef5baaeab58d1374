package soak

// An event is something that a topic must recover from by itself.
type event struct {
	name  string
	needs traits
	// start returns how to count the event's strikes at the end, or nil if it could not happen.
	start func(*scenario) (struck func() int)
	// first events start before the workers.
	first bool
}

var events = []event{
	{name: "unaudited deletes", needs: drift, start: (*scenario).deleteUnaudited},
	{name: "table cleaner", needs: drift, start: (*scenario).clean},
	{name: "purge", needs: drift, start: (*scenario).purge},
	{name: "archiving", needs: drift, start: (*scenario).archive},
	{name: "backdated import", needs: drift, start: (*scenario).importBackdated},
	{name: "class changes", needs: drift | classes, start: (*scenario).reclassify},
	{name: "clone", needs: drift, start: (*scenario).clone},
	{name: "user renamed", needs: fullPasses | displayValues, start: (*scenario).renameUser},
	{name: "column turned secret", start: (*scenario).turnSecret},

	{name: "role lost in the backfill", start: (*scenario).loseRoleInBackfill, first: true},
	{name: "role lost in the tail", start: (*scenario).loseRole},
	{name: "audit rows hidden", needs: drift, start: (*scenario).hideAudit},
	{name: "rows hidden for good", needs: fullPasses, start: (*scenario).hideForGood},
	{name: "resync of hidden rows", start: (*scenario).resyncHidden},
	{name: "no counts at all", needs: drift, start: (*scenario).spoilCounts, first: true},

	{name: "topic lost", start: (*scenario).loseTopic},
	{name: "ledger lost", needs: compacted | drift, start: (*scenario).loseLedger},
	{name: "local copy lost", start: (*scenario).loseCopy},
	{name: "local copy damaged", start: (*scenario).damageCopy},
	{name: "passes outlast the workers", needs: fullPasses, start: (*scenario).keepRestarting},

	{name: "mask changed", start: (*scenario).changeMask},
	{name: "skip_if changed", start: (*scenario).changeSkipIf},
	{name: "filter changed", start: (*scenario).changeFilter},
	{name: "actions changed", start: (*scenario).changeActions},
	{name: "topic changed", start: (*scenario).changeTopic},
	{name: "stream renamed", needs: compacted | drift, start: (*scenario).renameStream},

	{name: "format changed", start: (*scenario).changeFormat},
	{name: "worker with an older mask", needs: twoWorkers, start: (*scenario).failOverToOlderMask},
	{name: "worker of another instance", needs: compacted, start: (*scenario).startOtherInstance},
	{name: "streams that share a topic", needs: compacted, start: (*scenario).startRivalStreams},
}
