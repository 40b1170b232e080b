"""Model-labelled questions to tune the embedded model's prompt and template on."""

from typing import Literal

from tests.evals.question import Question


def weather(city: str) -> str:
    """Get today's weather in a city."""
    return {"Porto": "17 degrees, drizzle", "Graz": "3 degrees, fog"}[city]


def home_town(person: str) -> str:
    """Say where a person lives."""
    return {"Mira": "Graz"}[person]


def find_flight(origin: str, destination: str) -> dict:
    """Find the next flight between two cities."""
    return {"flight": "TP753", "leaves": "14:05"}


def free_seats(flight: str) -> int:
    """Count the free seats on a flight."""
    return {"TP753": 41}[flight]


def restart(service: str, environment: Literal["staging", "production"]) -> str:
    """Restart a service."""
    return "Restarted as job 6620."


def queue_length() -> int:
    """Count the jobs that are waiting."""
    return 58


def find_patient(name: str) -> dict:
    """Find an animal in the practice's records."""
    return {"Biscuit": {"id": 907, "species": "cat"}}[name]


def last_weight(patient_id: int) -> str:
    """Get an animal's last recorded weight."""
    return {907: "4.6 kg"}[patient_id]


def stock(part: str) -> int:
    """Count how many of a part are in stock."""
    if part != "M4 bolt":
        raise ValueError("No such part. Use one of: M4 bolt, M6 nut.")
    return 12


TRAVEL = [weather, home_town, find_flight, free_seats]
WORK = [restart, queue_length, find_patient, last_weight]

ONE_TOOL = [
    Question("Do I need an umbrella in Porto?", TRAVEL, "weather", ["drizzle"]),
    Question("When's the next plane from Oslo to Lisbon?", TRAVEL, "find_flight", ["14:05"]),
    Question("Is there a backlog of jobs?", WORK, "queue_length", ["58"]),
    Question(
        "Bounce billing on staging and tell me the job number.",
        WORK,
        "restart",
        ["6620"],
        {"service": "billing", "environment": "staging"},
    ),
    Question("What kind of animal is Biscuit?", WORK, "find_patient", ["cat"]),
]

TWO_STEPS = [
    Question("How many M4 bolts are left?", [stock], "stock", ["12"]),
    Question("How much does Biscuit weigh?", WORK, "last_weight", ["4.6"]),
    Question("What is the weather where Mira lives?", TRAVEL, "weather", ["fog"]),
    Question("How many seats are left on the next flight from Oslo to Lisbon?", TRAVEL, "free_seats", ["41"]),
]

NO_TOOL = [
    Question("Hello! How are you today?", [], None, ["help"]),
    Question("What is the capital of Australia?", [], None, ["Canberra"]),
    Question("Thanks, that's all. Say goodbye in French.", TRAVEL, None, ["revoir"]),
]
