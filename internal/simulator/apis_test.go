package simulator_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

type batchReply struct {
	Serviced []struct {
		ID      string
		Status  int `json:"status_code"`
		Headers []struct{ Name, Value string }
		Body    []byte
	} `json:"serviced_requests"`
	Unserviced []string `json:"unserviced_requests"`
}

func (r rig) batch(tables ...string) response {
	var items []string
	for _, table := range tables {
		items = append(items, fmt.Sprintf(`{"id":%q,"method":"GET","url":%q}`, table, target("table/"+table, "fields=sys_id", "limit=1")))
	}
	return r.do("POST", "/api/now/v1/batch", `{"batch_request_id":"b1","rest_requests":[`+strings.Join(items, ",")+"]}")
}

func TestBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withItems(t, simulator.Options{})
		r.Inject(fault{Kind: simulator.Unserviced, Table: "tool", Times: 1})
		got := decode[batchReply](t, r.batch("item", "tool", "nosuch").body)
		equal(t, string(got.Serviced[0].Body), `{"result":[{"sys_id":"a"}]}`)
		contains(t, fmt.Sprint(got.Serviced[0].Headers), "{X-Total-Count 5}")
		equal(t, got.Serviced[1].Status, 400)
		equal(t, got.Unserviced, []string{"tool"})
		equal(t, []int{r.Counters().Requests, r.Counters().BatchedQueries}, []int{1, 2})

		r.Configure(func(b *behavior) { b.PageLatency = 20 * time.Second })
		equal(t, decode[batchReply](t, r.batch("item", "tool", "owner").body).Unserviced, []string{"owner"})

		r.Inject(fault{Kind: simulator.BatchRefused})
		equal(t, r.batch("item").status, 403)
	})
}

func TestAttachments(t *testing.T) {
	r := withItems(t, simulator.Options{})
	small := r.Attach(simulator.Attachment{Table: "item", RowID: "a", FileName: "a.txt", ContentType: "text/plain", Content: []byte("hello")})
	large := r.Attach(simulator.Attachment{Table: "item", RowID: "b", FileName: "b.bin", Size: 1<<20 + 3})

	file := r.get("attachment/" + small + "/file")
	equal(t, []string{file.body, file.header.Get("Content-Type")}, []string{"hello", "text/plain"})
	equal(t, decode[row](t, file.header.Get("X-Attachment-Metadata")), decode[struct{ Result row }](t, r.get("attachment/"+small).body).Result)

	listed := decode[struct{ Result []row }](t, r.get("attachment", "query=table_sys_id=b").body).Result[0]
	content := r.do("GET", strings.TrimPrefix(listed["download_link"], origin), "").body
	equal(t, fmt.Sprintf("%d %x", len(content), sha256.Sum256([]byte(content))), listed["size_bytes"]+" "+listed["hash"])
	equal(t, r.ids("sys_attachment", "query=file_name=b.bin"), large)
	equal(t, r.get("attachment/nosuch/file").status, 404)

	r.Inject(fault{Kind: simulator.CutConnection})
	equal(t, r.get("attachment/"+large+"/file").err, io.ErrUnexpectedEOF)
}

func TestMountedHandlers(t *testing.T) {
	r := newRig(t, simulator.Options{})
	r.Seed(simulator.Sample{Incidents: 1})
	r.Mount("POST /whoami.do", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, simulator.UserOf(request))
	}))
	equal(t, r.do("POST", "/whoami.do?SOAP", "").body, simulator.DefaultUsername)
	anonymous := r.request("POST", "/whoami.do", "")
	anonymous.Header.Del("Authorization")
	equal(t, r.send(anonymous).status, 401)

	equal(t, r.do("GET", simulator.ExamplePath+"?offset=249&limit=5", "").body,
		`{"result":{"total":250,"orders":[{"id":"ORD0250","item":"Phone","quantity":2,"shipped":false}]}}`)
}
