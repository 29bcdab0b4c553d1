import { readFile } from "node:fs/promises";

export async function getServerSideProps() {
  const note = await readFile(`${process.env.STATE_DIRECTORY}/note`, "utf8").catch(() => "");
  return { props: { note } };
}

export default function Home({ note }) {
  return <p>{note}</p>;
}
