// Web storage, which throws where the browser blocks it. The page then just forgets.

export function recall(area, name) {
  try {
    return window[area].getItem(`agui.${name}`);
  } catch {
    return null;
  }
}

export function remember(area, name, value) {
  try {
    window[area].setItem(`agui.${name}`, value);
  } catch {
    // See above.
  }
}
