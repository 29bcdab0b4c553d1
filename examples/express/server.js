// A page, an event stream and a WebSocket. Nothing here is particular to lull.
const express = require("express");
const { WebSocketServer } = require("ws");

const app = express();
app.set("trust proxy", 1);

app.get("/", (request, response) => {
  response.type("text").send("Hello from Express\n");
});

app.get("/client", (request, response) => {
  response.json({ address: request.ip, scheme: request.protocol });
});

app.get("/events", (request, response) => {
  response.set({ "Content-Type": "text/event-stream", "X-Accel-Buffering": "no" });
  let tick = 0;
  const send = () => response.write(`data: ${tick++}\n\n`);
  const timer = setInterval(send, 500);
  response.on("close", () => clearInterval(timer));
  send();
});

const server = app.listen(process.env.PORT);

new WebSocketServer({ server, path: "/echo" }).on("connection", (socket) => {
  socket.on("error", console.error);
  socket.on("message", (data, binary) => socket.send(data, { binary }));
});
