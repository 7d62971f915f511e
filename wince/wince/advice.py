"""User-facing text for verdicts and reason codes. No text may describe an animal as healthy."""

from wince.schemas.result import Reason, ReasonCode, Verdict

HEADLINES: dict[Verdict, str] = {
    "pain_signs": "Signs of pain",
    "no_pain_signs": "No signs of pain seen in the face",
    "inconclusive": "Could not tell",
}

REMEDIES: dict[ReasonCode, str] = {
    "no_face": "No face was found. Film one animal's head from the front or side, about a metre away.",
    "other_species": "This does not look like {species}. If it is another animal, choose its species and "
    "send it again. Otherwise film the whole head again in good light.",
    "too_far": "The head is too small in the picture. Move closer, or zoom until it fills half of the frame.",
    "too_close": "The camera is too close. Step back until the eyes, ears and muzzle are all in the frame.",
    "too_dark": "The face is too dark. Add light, or stand with the light behind you.",
    "blurred": "The face is blurred. Wipe the lens, tap the face to focus, and hold the phone still.",
    "region_hidden": "The eyes or ears are out of frame or cannot be made out. Film the whole head, ears included, "
    "level with the eye and a little from the side.",
    "too_short": "The face was not in clear view for long enough. Keep it in the frame for about ten seconds.",
    "several_animals": "None of the animals in view is clearly the subject. Film one, close and in the middle.",
    "borderline": "The face is not clearly calm, but the signs are slight or passing, and may be a blink or stress. "
    "Film a clip of ten seconds or more while the animal is undisturbed.",
}

OTHER_SIGNS = "An animal that is lame, down or off its feed needs a vet, whatever its face shows."
ADVICE: dict[Verdict, str] = {
    "pain_signs": "The face shows signs that go with pain. Look the animal over now, and speak to your vet today. "
    "Stress can cause the same signs, so this is not a diagnosis.",
    "no_pain_signs": "No signs of pain were seen in the face. A calm face does not rule out pain, so keep watching.",
    "inconclusive": "Wince could not tell, and that does not rule out pain.",
}


def build_reasons(codes: list[ReasonCode], species: str) -> list[Reason]:
    """Pair each of `codes` with its remedy, worded for `species`."""
    return [Reason(code=code, message=REMEDIES[code].format(species=species)) for code in codes]


def build_advice(verdict: Verdict, reasons: list[Reason]) -> str:
    """Join the advice for `verdict`, the remedy of the first of `reasons`, and `OTHER_SIGNS`."""
    return " ".join([ADVICE[verdict], *(reason.message for reason in reasons[:1]), OTHER_SIGNS])
