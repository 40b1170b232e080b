"""Model-labelled questions over tools such as users write. Held out: don't edit them or tune on them."""

from datetime import date
from typing import Literal

from pydantic import BaseModel

from tests.evals.question import Question


def parcel_status(tracking_code: str) -> str:
    """Say where a parcel is."""
    return {"ZX-4471": "Held at customs in Rotterdam", "QP-9038": "Out for delivery in Tartu"}[tracking_code]


def shipping_quote(weight_kg: float, express: bool = False) -> str:
    """Quote the price of sending a parcel."""
    return f"{weight_kg * 4.3 + (11 if express else 2):.2f} EUR"


def latest_order(email: str) -> dict:
    """Get a customer's latest order, with its tracking code."""
    return {"ines@example.com": {"order": 5512, "tracking_code": "QP-9038"}}[email]


def free_rooms(day: date) -> list[str]:
    """List the meeting rooms that are free on a day."""
    return ["Juniper", "Osprey"] if day == date(2027, 3, 9) else []


def book_room(room: str, day: date, people: int) -> str:
    """Book a meeting room."""
    return "Booked. The door code is 8264."


def room_for(people: int) -> str:
    """Name the smallest meeting room that seats this many people."""
    return "Heron" if people > 8 else "Osprey"


def count_tickets(status: Literal["open", "waiting", "closed"]) -> int:
    """Count the support tickets that have a status."""
    return {"open": 37, "waiting": 14, "closed": 902}[status]


def get_ticket(number: int) -> dict:
    """Get a support ticket's title and assignee."""
    return {
        318: {"title": "Invoices are sent twice", "assignee": "mkovac"},
        77: {"title": "Login page is slow", "assignee": "tlund"},
    }[number]


def phone_extension(username: str) -> int:
    """Look up a colleague's phone extension by their username."""
    return {"mkovac": 2291, "tlund": 4406}[username]


def find_recipes(ingredients: list[str]) -> list[dict]:
    """Find recipes that use all of these ingredients."""
    wanted = {each.lower().removesuffix("s") for each in ingredients}
    recipes = [(61, "Flamiche", {"leek", "cream"}), (48, "Mujaddara", {"lentil", "rice"})]
    return [{"id": number, "name": name} for number, name, uses in recipes if wanted <= uses]


def cooking_minutes(recipe_id: int) -> int:
    """Say how long a recipe takes to cook."""
    return {61: 55, 48: 43}[recipe_id]


def convert_currency(amount: float, source: str, target: str) -> float:
    """Convert money at today's rate.

    Args:
        source: A three-letter currency code.
        target: A three-letter currency code.
    """
    in_euros = {"EUR": 1, "CHF": 1.08, "SEK": 0.09}
    return round(amount * in_euros[source] / in_euros[target], 2)


def account_balance(account: Literal["checking", "savings"]) -> str:
    """Get the balance of one of the user's accounts."""
    return {"checking": "412 EUR", "savings": "783 EUR"}[account]


def set_thermostat(room: str, celsius: float) -> str:
    """Set a room's target temperature."""
    return f"The {room} will reach {celsius} degrees in 26 minutes."


def battery_level() -> str:
    """Read the charge of the house battery."""
    return "68%"


def coldest_room() -> str:
    """Name the coldest room of the house."""
    return "pantry"


class Contact(BaseModel):
    name: str
    city: str


def add_contact(contact: Contact) -> str:
    """Add a person to the address book."""
    return "Saved as contact 7153."


def search_catalogue(title: str) -> list[dict]:
    """Search the library's books by title."""
    books = [
        {"title": "Middlemarch", "book_id": "B-204", "shelf": "K17"},
        {"title": "Persuasion", "book_id": "B-881", "shelf": "D3"},
    ]
    return [book for book in books if title.lower() in book["title"].lower()]


def copies_available(book_id: str) -> int:
    """Count the copies of a book that are not on loan."""
    return {"B-204": 2, "B-881": 13}[book_id]


SHOP = [parcel_status, shipping_quote, latest_order]
OFFICE = [free_rooms, book_room, room_for]
SUPPORT = [count_tickets, get_ticket, phone_extension]
KITCHEN = [find_recipes, cooking_minutes]
BANK = [convert_currency, account_balance]
HOUSE = [set_thermostat, battery_level, coldest_room]
LIBRARY = [add_contact, search_catalogue, copies_available]

ONE_TOOL = [
    Question("Where has my parcel ZX-4471 got to?", SHOP, "parcel_status", ["Rotterdam"]),
    Question("What would it cost to send 2.5 kg by express?", SHOP, "shipping_quote", ["21.75"]),
    Question("Which rooms can I have on 9 March 2027?", OFFICE, "free_rooms", ["Juniper", "Osprey"]),
    Question(
        "Reserve Juniper for six of us on 2027-03-09, and tell me how we get in.",
        OFFICE,
        "book_room",
        ["8264"],
        {"room": "Juniper", "day": date(2027, 3, 9), "people": 6},
    ),
    Question("How many tickets are still open?", SUPPORT, "count_tickets", ["37"]),
    Question("Who is working on ticket #318?", SUPPORT, "get_ticket", ["mkovac"]),
    Question("I have leeks and cream. What can I cook?", KITCHEN, "find_recipes", ["Flamiche"]),
    Question("How much is 250 Swiss francs in euros?", BANK, "convert_currency", ["270"]),
    Question(
        "Turn the bedroom to 19.5 degrees. How long will that take?",
        HOUSE,
        "set_thermostat",
        ["26"],
        {"room": "bedroom", "celsius": 19.5},
    ),
    Question("Is the house battery charged?", HOUSE, "battery_level", ["68"]),
    Question(
        "Put Noor Haddad from Leeds in my address book and give me her number in it.",
        LIBRARY,
        "add_contact",
        ["7153"],
        {"contact": Contact(name="Noor Haddad", city="Leeds")},
    ),
    Question("On which shelf will I find Middlemarch?", LIBRARY, "search_catalogue", ["K17"]),
]

TWO_STEPS = [
    Question("Where is the latest order of ines@example.com right now?", SHOP, "parcel_status", ["Tartu"]),
    Question(
        "Book the smallest room that seats 12 people for 2027-04-20, and give me the door code.",
        OFFICE,
        "book_room",
        ["8264"],
        {"room": "Heron", "day": date(2027, 4, 20), "people": 12},
    ),
    Question("What is the phone extension of whoever has ticket 77?", SUPPORT, "phone_extension", ["4406"]),
    Question("How long does the recipe with lentils and rice take?", KITCHEN, "cooking_minutes", ["43"]),
    Question(
        "Set the coldest room to 18 degrees, and say how long it will take.",
        HOUSE,
        "set_thermostat",
        ["26"],
        {"room": "pantry", "celsius": 18},
    ),
    Question("How many copies of Persuasion can be borrowed?", LIBRARY, "copies_available", ["13"]),
]
