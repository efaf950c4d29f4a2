import { useQuery } from "@tanstack/react-query";
import { Loaded } from "../common/controls";
import { Masthead } from "../common/Masthead";
import { useRoute } from "../common/route";
import { count } from "../components/format";
import { openRecording } from "./source";
import { TraceExplorer } from "./TraceExplorer";

/** The page of a file that `cyclotron trace` wrote. */
export function RecordingPage() {
  const [route, go] = useRoute();
  const query = useQuery({ queryKey: ["recording"], queryFn: openRecording });
  return (
    <Loaded query={query}>
      {({ recording: { cyclotron, classifiers, first, last, cycles }, source }) => (
        <>
          <Masthead>
            <h1>{cyclotron}</h1>
            <span className="muted">
              A recording of {last - first + 1 < cycles && `cycles ${count(first)} to ${count(last)}, of `}
              {count(cycles, "cycle")}
            </span>
          </Masthead>
          <main className="page wide">
            <TraceExplorer
              source={source}
              classifiers={classifiers}
              classifier={classifiers.find((name) => name === route.classifier) ?? classifiers[0]}
              onClassifier={(classifier) => go({ classifier })}
              cycle={Number(route.cycle)}
            />
          </main>
        </>
      )}
    </Loaded>
  );
}
