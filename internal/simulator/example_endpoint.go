package simulator

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
)

// ExamplePath is a Scripted REST resource that Seed mounts. It pages ExampleOrders orders by limit (default 50) and
// offset, as {"result":{"total":250,"orders":[{"id":"ORD0001","item":"…","quantity":2,"shipped":false}]}}.
const (
	ExamplePath   = "/api/x_acme/v1/orders"
	ExampleOrders = 250
)

type exampleEndpoint struct{}

type orderPage struct {
	Total  int     `json:"total"`
	Orders []order `json:"orders"`
}

type order struct {
	ID       string `json:"id"`
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
	Shipped  bool   `json:"shipped"`
}

func (exampleEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	limit, limitErr := strconv.ParseUint(cmp.Or(r.FormValue("limit"), "50"), 10, 30)
	offset, offsetErr := strconv.ParseUint(cmp.Or(r.FormValue("offset"), "0"), 10, 30)
	answer := failure(400, "Invalid limit or offset", "Both must be whole numbers, and not negative")
	if limitErr == nil && offsetErr == nil {
		items := []string{"Laptop", "Monitor", "Headset", "Docking station", "Phone"}
		page := orderPage{Total: ExampleOrders, Orders: []order{}}
		for i := int(offset); i < min(int(offset+limit), ExampleOrders); i++ {
			page.Orders = append(page.Orders, order{fmt.Sprintf("ORD%04d", i+1), items[i%len(items)], i%4 + 1, i%3 > 0})
		}
		answer = jsonReply(200, result[orderPage]{page})
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body) // an error only means that the client has gone
}
