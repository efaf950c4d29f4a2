// Compiles the review control and the status widget into dist, for `npm pack`.
import { execSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";

rmSync("dist", { recursive: true, force: true });
execSync("npm run --silent types && tsc -p tsconfig.pack.json", { stdio: ["ignore", 2, 2] });
copyFileSync("src/components/components.css", "dist/components/components.css");
