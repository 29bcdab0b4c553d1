// Listens on a port, and answers with its own label.
const fs = require("fs");
const os = require("os");

require("http").createServer((request, response) => {
    os.networkInterfaces();
    response.end(fs.readFileSync("/proc/self/attr/current", "utf8").replace(/[\0\n]/g, ""));
}).listen(parseInt(process.env.PORT));
