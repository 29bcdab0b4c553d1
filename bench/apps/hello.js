// Answers with 1 KiB on the listener that it inherits.
const body = "0123456789abcdef".repeat(64);

require("http").createServer((request, response) => response.end(body)).listen({ fd: 3 });
