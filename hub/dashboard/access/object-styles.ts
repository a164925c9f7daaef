/**
 * xterm.js styles itself with `<style>` elements and `style` attributes, which the content security policy
 * forbids. The elements that it makes through this document use the CSS object model, which is allowed.
 */
export function documentWithoutInlineStyles(signal: AbortSignal): Document {
  function createElement(tag: string): HTMLElement {
    if (tag === "style") return adoptedSheet(signal);
    const element = document.createElement(tag);
    element.setAttribute = setAttribute;
    return element;
  }
  return new Proxy(document, {
    get(target, key) {
      if (key === "createElement") return createElement;
      const value = Reflect.get(target, key);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

/** An inert element whose text becomes a style sheet, until the signal aborts. */
function adoptedSheet(signal: AbortSignal): HTMLElement {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  signal.addEventListener("abort", () => {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet);
  });
  return Object.defineProperty(document.createElement("template"), "textContent", {
    set: (css: string) => sheet.replaceSync(css),
  });
}
