import { Orbit } from "lucide-react";
import type { ReactNode } from "react";

export const Masthead = ({ children }: { children?: ReactNode }) => (
  <header className="masthead">
    <span className="brand">
      <Orbit size={20} /> Cyclotron
    </span>
    {children}
  </header>
);
