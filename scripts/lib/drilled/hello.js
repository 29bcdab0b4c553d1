// The counterpart of hello.py. It takes its listener from systemd, and stops with server.close().
const server = require("node:http").createServer((request, response) => {
    request.resume().on("end", () => setTimeout(() => response.end("hello\n"), 5));
});
server.listen({ fd: 3 });
process.on("SIGTERM", () => server.close());
