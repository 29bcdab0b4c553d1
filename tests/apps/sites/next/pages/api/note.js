import { writeFile } from "node:fs/promises";

export default async function save(request, response) {
  await writeFile(`${process.env.STATE_DIRECTORY}/note`, request.body);
  response.status(201).end();
}
