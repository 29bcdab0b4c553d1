from datetime import datetime

from django.contrib.sessions.models import Session
from django.http import HttpResponse, JsonResponse
from django.urls import path

from .models import Note


def notes(request):
    if request.method == "POST":
        Note.objects.create(text=request.body.decode())
        return HttpResponse(status=201)
    return JsonResponse({"notes": [note.text for note in Note.objects.all()]})


def add_expired_session(request):
    Session.objects.create(session_key="old", expire_date=datetime(2000, 1, 1))
    return HttpResponse(status=201)


urlpatterns = [
    path("", lambda request: HttpResponse("shop")),
    path("notes", notes),
    path("expired-session", add_expired_session),
    path("sessions", lambda request: JsonResponse({"count": Session.objects.count()})),
]
