// A page and an event stream, on a listener that is inherited as from systemd.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

func hello(response http.ResponseWriter, request *http.Request) {
	if request.URL.Path != "/" {
		http.NotFound(response, request)
		return
	}
	fmt.Fprintln(response, "Hello from Go")
}

func client(response http.ResponseWriter, request *http.Request) {
	// Only the last entry is from the proxy. The client may have made up the others.
	chain := strings.Split(request.Header.Get("X-Forwarded-For"), ",")
	response.Header().Set("Content-Type", "application/json")
	json.NewEncoder(response).Encode(map[string]string{
		"address": strings.TrimSpace(chain[len(chain)-1]),
		"scheme":  request.Header.Get("X-Forwarded-Proto"),
	})
}

func events(response http.ResponseWriter, request *http.Request) {
	response.Header().Set("Content-Type", "text/event-stream")
	response.Header().Set("X-Accel-Buffering", "no")
	for tick := 0; ; tick++ {
		fmt.Fprintf(response, "data: %d\n\n", tick)
		response.(http.Flusher).Flush()
		select {
		case <-request.Context().Done():
			return
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func main() {
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		log.Fatalf("descriptor 3 is no listener; start this program with lull: %v", err)
	}
	http.HandleFunc("/", hello)
	http.HandleFunc("/client", client)
	http.HandleFunc("/events", events)
	log.Fatal(http.Serve(listener, nil))
}
