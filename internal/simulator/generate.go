package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Bulk describes rows for Generate.
type Bulk struct {
	Table    string
	Rows     int
	SkewIDs  bool      // 80% of the ids share their first digit
	From, To time.Time // the range of their timestamps; default the 18 months up to an hour ago. Equal, they share one second.
}

// templates is how many different sets of values the generated rows share.
const templates, recentTemplates = 512, 16

// Generate adds made-up rows to any table, a million in seconds: they differ in id, timestamps and number, and share
// the storage of their other values. For rows of 90 columns, call Seed and then generate into incident.
func (in *Instance) Generate(bulk Bulk) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.generate(bulk)
}

func (in *Instance) generate(bulk Bulk) {
	t := in.mustWritable(bulk.Table, nil)
	to := cmp.Or(bulk.To, in.Now().Add(-quietPeriod))
	from := cmp.Or(bulk.From, to.AddDate(0, -18, 0))
	seconds := to.Unix() - from.Unix()
	if seconds < 0 || seconds >= 1<<32 {
		panic("simulator: Bulk.From must be before Bulk.To, by at most a century")
	}
	byID := in.blankRows(bulk)

	// Sorting plain integers (the second, then the place by id) yields the order of the time indexes cheaply.
	moments := make([]uint64, len(byID))
	for i := range moments {
		moments[i] = in.random.Uint64N(uint64(seconds)+1)<<32 | uint64(i)
	}
	slices.Sort(moments)
	byTime := make([]*record, len(byID))
	var made []*record
	for i, moment := range moments {
		at := from.Add(time.Duration(moment>>32) * time.Second)
		r, stamp := byID[uint32(moment)], Timestamp(at)
		r.class = t
		if i%(len(byID)/templates+1) == 0 {
			made = append(made, in.inserting(t, in.madeUpRow(t, at), []WriteOption{WithID(r.id())}).next)
			*r = *made[len(made)-1]
		} else {
			// Taking turns among recent templates keeps a row's dates plausible and its neighbours different.
			template := made[len(made)-1-i%min(len(made), recentTemplates)]
			r.shared, r.own[modCountSlot] = template.shared, template.own[modCountSlot]
			if t.NumberPrefix != "" {
				r.set("number", t.nextNumber())
			}
		}
		r.set("sys_created_on", stamp)
		r.set("sys_updated_on", stamp)
		byTime[i] = r
		in.remember(nil, r)
	}
	for holder := t; holder != nil; holder = holder.parent {
		holder.load(byID, byTime, holder == t)
	}
}

// blankRows returns records that have only their ids, in order.
func (in *Instance) blankRows(bulk Bulk) []*record {
	highs := make([]uint64, bulk.Rows)
	for i := range highs {
		highs[i] = in.random.Uint64()
		if bulk.SkewIDs && i%5 > 0 {
			highs[i] = 0x4<<60 | highs[i]>>4
		}
	}
	slices.Sort(highs)
	storage, rows := make([]record, bulk.Rows), make([]*record, bulk.Rows)
	for i, high := range highs {
		rows[i] = &storage[i]
		rows[i].own[idSlot] = hexID(high, in.random.Uint64())
	}
	return rows
}

// load adds many rows at once. With warm it builds the time indexes too, so that no request has to.
func (t *table) load(byID, byTime []*record, warm bool) {
	existing, id := t.rows.all(), t.rows.primary.id
	t.rows = newRowSet(id, merged(id, id, existing, byID))
	t.writes++
	if !warm {
		return
	}
	t.rows.secondary = map[*column]*index{}
	for _, name := range []string{"sys_created_on", "sys_updated_on"} {
		if c := t.byName[name]; c != nil {
			t.rows.secondary[c] = newIndex(c, id, merged(c, id, existing, byTime))
		}
	}
}

// merged sorts a few rows into many that are in order already.
func merged(c, id *column, few, many []*record) []*record {
	compare := indexOrder(c, id)
	slices.SortFunc(few, compare)
	rows := make([]*record, 0, len(few)+len(many))
	for _, r := range few {
		before, _ := slices.BinarySearchFunc(many, r, compare)
		rows, many = append(append(rows, many[:before]...), r), many[before:]
	}
	return append(rows, many...)
}

// NarrowTable defines a table of 8 columns, the system's six included.
func NarrowTable(name string) Table {
	return Table{Name: name, Columns: columnsOf("name", "quantity integer")}
}

// WideTable defines a table of so many columns of mixed types, the system's six included.
func WideTable(name string, columns int) Table {
	types := []string{"string", "integer", "string", "boolean", "glide_date_time", "string", "decimal", "glide_date"}
	t := Table{Name: name}
	for i := range columns - len(systemColumns(t)) {
		t.Columns = append(t.Columns, Column{Name: fmt.Sprintf("u_attribute_%03d", i+1), Type: types[i%len(types)]})
	}
	return t
}

// GenerateTables adds narrow tables named <prefix>0001 and so on, each with some rows, and returns their names.
func (in *Instance) GenerateTables(prefix string, tables, rows int) []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	names := make([]string, tables)
	for i := range names {
		names[i] = fmt.Sprintf("%s%04d", prefix, i+1)
		in.createTable(NarrowTable(names[i]))
		in.generate(Bulk{Table: names[i], Rows: rows})
	}
	return names
}
