import { render } from "preact";
import { HubConnection } from "./api/hub-connection.ts";
import { Shell } from "./components/shell.tsx";
import { HubContext } from "./hooks/use-hub.ts";
import { LocationProvider } from "./hooks/use-location.tsx";
import { applyTheme, savedTheme } from "./theme.ts";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/controls.css";
import "./styles/data.css";
import "./styles/nodes.css";
import "./styles/clusters.css";

applyTheme(savedTheme());
render(
  <HubContext.Provider value={new HubConnection()}>
    <LocationProvider>
      <Shell />
    </LocationProvider>
  </HubContext.Provider>,
  document.body,
);
