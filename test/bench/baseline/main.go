// Command baseline is the connector that most people would write, for the benchmarks to compare with:
// one connection, a page decoded by encoding/json into maps, each row marshalled and produced, no transactions.
// It reads nowstream's own variables, and produces with the same codec.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

const pageSize = 1000

var (
	table   = flag.String("table", "", "the table to copy")
	topic   = flag.String("topic", "", "where to")
	asAvro  = flag.Bool("avro", false, "write Avro in place of JSON")
	headers = flag.String("headers", "", "fields to send as value:display headers")
	display = flag.String("display", "", "fields whose display values a second request asks for, as nowstream's does")

	client = http.Client{Transport: &http.Transport{DisableCompression: os.Getenv("SERVICENOW_GZIP") == "false"}}
)

type row = map[string]any

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	kafka, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BROKERS"), ",")...), kgo.ProducerBatchCompression(kgo.SnappyCompression()))
	if err != nil {
		return err
	}
	defer kafka.Close()
	produced := kgo.AbortingFirstErrPromise(kafka)
	for after := ""; ; {
		rows, err := fetch(after, "")
		displays := rows
		if err == nil && *display != "" {
			displays, err = fetch(after, *display)
		}
		if err != nil {
			return err
		}
		for i, r := range rows {
			record, err := encode(r, displays[i])
			if err != nil {
				return err
			}
			after = string(record.Key)
			kafka.Produce(ctx, record, produced.Promise())
		}
		if len(rows) < pageSize {
			return produced.Err()
		}
	}
}

func fetch(after, displayed string) ([]row, error) {
	query := url.Values{
		"sysparm_query": {"ORDERBYsys_id"}, "sysparm_limit": {fmt.Sprint(pageSize)},
		"sysparm_exclude_reference_link": {"true"}, "sysparm_no_count": {"true"},
	}
	if after != "" {
		query.Set("sysparm_query", "sys_id>"+after+"^ORDERBYsys_id")
	}
	if displayed != "" {
		query.Set("sysparm_fields", displayed)
		query.Set("sysparm_display_value", "all")
	}
	request, err := http.NewRequest(http.MethodGet, os.Getenv("SERVICENOW_URL")+"/api/now/v2/table/"+*table+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(os.Getenv("SERVICENOW_USERNAME"), os.Getenv("SERVICENOW_PASSWORD"))
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("read %s: %s", *table, response.Status)
	}
	var page struct{ Result []row }
	err = json.NewDecoder(response.Body).Decode(&page)
	return page.Result, err
}

func encode(r, displays row) (record *kgo.Record, err error) {
	record = &kgo.Record{Topic: *topic}
	for name := range strings.SplitSeq(*headers, ",") {
		if pair, ok := displays[name].(row); ok {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: fmt.Appendf(nil, "%v:%v", pair["value"], pair["display_value"])})
		}
	}
	id, _ := r["sys_id"].(string)
	record.Key = []byte(id)
	if *asAvro {
		record.Value, err = avro.Marshal(schemaOf(r), r)
	} else {
		record.Value, err = json.Marshal(r)
	}
	return record, err
}

var schema avro.Schema

// schemaOf makes every column of the first row a string.
func schemaOf(r row) avro.Schema {
	if schema == nil {
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(r)) {
			fields = append(fields, fmt.Sprintf(`{"name":%q,"type":"string"}`, name))
		}
		schema = avro.MustParse(`{"type":"record","name":"row","fields":[` + strings.Join(fields, ",") + `]}`)
	}
	return schema
}
