import { streamText } from "ai";

const pieces = [];
for await (const piece of streamText(request).textStream) pieces.push(piece);
console.log(JSON.stringify(pieces));
